"""A recurrent TFModelV2 around Keras's LSTM and GRU."""

import numpy as np
import tensorflow as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.recurrent_net import RecurrentNetwork

layers, SIZES = tf.keras.layers, (6, 6, 5)


class KerasMemoryModel(RecurrentNetwork):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        steps, lengths = layers.Input((None, obs_space.shape[0])), layers.Input((), dtype=tf.int32)
        state, mask = [layers.Input((size,)) for size in SIZES], tf.sequence_mask(lengths)
        x = layers.Dense(9, activation="elu", name="stem")(steps)
        x, h, c = layers.LSTM(6, return_sequences=True, return_state=True)(x, mask=mask, initial_state=state[:2])
        x, g = layers.GRU(5, return_sequences=True, return_state=True)(x, initial_state=state[2])
        heads = [layers.Dense(num_outputs, name="scores")(x), layers.Dense(1, name="critic")(x)]
        self.network = tf.keras.Model([steps, lengths, *state], [*heads, h, c, g])
        if hasattr(self, "var_list") and not hasattr(self, "view_requirements"):
            self.register_variables(self.network.variables)

    def get_initial_state(self):
        return [np.zeros(size, np.float32) for size in SIZES]

    def forward_rnn(self, inputs, state, seq_lens):
        scores, self.value, *state = self.network([inputs, seq_lens, *state])
        return scores, state

    def value_function(self):
        return tf.reshape(self.value, [-1])


ModelCatalog.register_custom_model("keras_memory", KerasMemoryModel)
