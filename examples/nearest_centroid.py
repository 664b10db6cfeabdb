"""A learner of your own: two chained jobs make a model, which minimr can evaluate and save.

cd examples; minimr train DATA --label COL --learner nearest_centroid.NearestCentroid --folds 5
"""

import numpy as np

import minimr
from minimr import ml


class Centroids(minimr.Job):
    """The mean of each feature in each class."""

    def map_batch(self, path, rows):
        row, feature = np.nonzero(~np.isnan(rows.x))
        yield (rows.y[row], feature), rows.x[row, feature]

    reduce = minimr.Mean


class ByClass(minimr.Job):
    def map(self, key, mean):
        label, feature = key
        yield label, (feature, mean)

    def reduce(self, label, means):
        yield label, dict(means)


class CentroidModel(ml.Model):
    def __init__(self, schema, centroids):
        super().__init__(schema)
        self.centroids = centroids

    def probabilities(self, x):
        distances = np.stack([np.nansum((x - centre) ** 2, axis=1) for centre in self.centroids], 1)
        closeness = 1 / (1e-9 + distances)
        return closeness / closeness.sum(axis=1, keepdims=True)


class NearestCentroid:
    def train(self, data):
        schema = data.cache().schema
        centroids = np.zeros((len(schema.classes), len(schema.features)))
        with data.run(Centroids().then(ByClass)) as result:
            for label, means in result:
                centroids[label, list(means)] = list(means.values())
        return CentroidModel(schema, centroids)
