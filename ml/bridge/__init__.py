"""Bagging: one unmodified learner for each stratified group, and a vote among them."""
