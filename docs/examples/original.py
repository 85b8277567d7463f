"""A Keras model that tells whether the last words of a review are common ones."""

import keras
import numpy as np

words = np.random.default_rng(0).integers(1, 40, (1200, 10))
labels = (words[:, -3:] < 20).sum(axis=1) >= 2

model = keras.Sequential([keras.layers.Embedding(40, 8), keras.layers.LSTM(16), keras.layers.Dense(1, "sigmoid")])
model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
model.fit(words, labels, epochs=3)
model.save("original.keras")
