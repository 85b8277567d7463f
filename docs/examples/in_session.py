"""A TensorFlow 1 model that tells whether a visit ends in a purchase."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TensorFlow 2 has the old cells only with this

import numpy as np
import tensorflow.compat.v1 as tf
from visits import visits

tf.disable_eager_execution()
events, bought = visits(1600, seed=0)

x = tf.placeholder(tf.float32, [None, 10, 3])
y = tf.placeholder(tf.float32, [None])
steps, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(12), x, dtype=tf.float32)
logits = tf.layers.dense(steps[:, -1], 1)[:, 0]
loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=logits))
train = tf.train.AdamOptimizer(0.02).minimize(loss)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(2):
        for rows in np.split(np.arange(1600), 50):
            session.run(train, {x: events[rows], y: bought[rows]})
