"""Carries pretrained weights into a policy: matching layers, converting layouts, patching a checkpoint's copy."""
