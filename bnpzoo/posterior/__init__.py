"""A fit, and all that is asked of one."""
