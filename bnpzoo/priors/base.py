"""What every prior shares."""

from dataclasses import dataclass, fields

from ..hyperpriors import Hyperprior, check_spec

HYPERS = ("alpha", "a", "length", "drift", "scale", "scale1", "scale2")


@dataclass(frozen=True)
class Prior:
    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name in HYPERS:
                spec = check_spec(field.name, getattr(self, field.name))
                object.__setattr__(self, field.name, spec)

    @property
    def title(self) -> str:
        """The name, with the settings that are not hyperparameters."""
        hidden = (*HYPERS, "terms")
        shown = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in hidden}
        settings = ", ".join(f"{name}={value}" for name, value in shown.items())
        return type(self).__name__ + (f"({settings})" if settings else "")


def fixed_or(spec: float | Hyperprior | None, default: float) -> float:
    return spec if isinstance(spec, float) else default
