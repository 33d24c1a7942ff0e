"""A TFModelV2 in plain TensorFlow, with no Keras layer."""

import tensorflow.compat.v1 as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import TFModelV2


class PlainModel(TFModelV2):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        shapes = {"filters": (3, 3, 2, 4), "shift": (4,), "scores": (24, num_outputs), "critic": (24, 1)}
        self.w = {key: tf.get_variable(key, shape) for key, shape in shapes.items()}
        self.register_variables(list(self.w.values()))

    def forward(self, input_dict, state, seq_lens):
        x = tf.nn.conv2d(tf.cast(input_dict["obs"], tf.float32), self.w["filters"], 2, "SAME") + self.w["shift"]
        x = tf.nn.max_pool2d(tf.nn.leaky_relu(x), 2, 2, "SAME")
        self.features = tf.nn.l2_normalize(tf.reshape(x, (-1, 24)), 1)
        return self.features @ self.w["scores"], state

    def value_function(self):
        return tf.reduce_sum(self.features @ self.w["critic"], 1)


ModelCatalog.register_custom_model("plain", PlainModel)
