"""The domains of Xie et al., and the studies that score the off-policy estimators on them."""
