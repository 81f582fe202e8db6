"""Time bnpzoo beside its peers, then every feature through each interface.

Times are CPU seconds on one thread. The peers need R with mgcv, and celerite2.
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore", "MPLBACKEND": "agg"}

import argparse
import re
import warnings

import features
import peers
from timing import header

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", default="", help=f"a pattern for any of {', '.join(peers.JOBS)}")
parser.add_argument("--features", default="", help="a pattern for the features' names")
parser.add_argument("--seed", type=int, default=0, help="draws the truths and the data")
args = parser.parse_args()
warnings.simplefilter("ignore")
everything = not (args.peers or args.features)

if everything or args.peers:
    header("Job", "bnpzoo", "Peer", "Times as fast", "")
    for name in filter(re.compile(args.peers).search, peers.JOBS):
        peers.JOBS[name](args.seed)
if everything or args.features:
    header("Feature", "Size", "First", "Warm", "GB", "Warm, 10 times the size", "GB")
    for name in filter(re.compile(args.features).search, features.PYTHON | features.COMMANDS):
        features.measure(name, args.seed)
    features.compiling(args.seed)
