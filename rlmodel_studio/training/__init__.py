"""What runs inside RLlib and Tune. Only this package and usercode import ray.rllib."""
