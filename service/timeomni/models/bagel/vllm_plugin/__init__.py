"""The checkpoint's understanding expert as a vLLM model. Runs in vLLM's environment, without our dependencies."""

ARCHITECTURE = "TimeOmniVLReasoner"
IMAGE_PLACEHOLDER = "<|image_pad|>"


def register() -> None:
    """The `vllm.general_plugins` entry point."""
    from vllm import ModelRegistry

    ModelRegistry.register_model(ARCHITECTURE, f"{__name__}.model:{ARCHITECTURE}")
