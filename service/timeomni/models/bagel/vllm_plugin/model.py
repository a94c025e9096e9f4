"""vLLM's Qwen3 as the understanding expert, with our ViT and the checkpoint's positions and image mask."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from vllm.config import VllmConfig
from vllm.model_executor.models.interfaces import SupportsMRoPE, SupportsMultiModal
from vllm.model_executor.models.qwen3 import Qwen3ForCausalLM
from vllm.model_executor.models.utils import maybe_prefix
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.multimodal.inputs import MultiModalFeatureSpec
from vllm.tokenizers import cached_tokenizer_from_config

from timeomni.errors import BadModel
from timeomni.models.bagel.config import IMAGE_MARKERS, BagelConfig
from timeomni.models.bagel.vision import VisionTower
from timeomni.models.bagel.vllm_plugin import IMAGE_PLACEHOLDER
from timeomni.models.bagel.vllm_plugin.processor import DummyInputs, ProcessingInfo, Processor


@MULTIMODAL_REGISTRY.register_processor(Processor, info=ProcessingInfo, dummy_inputs=DummyInputs)
class TimeOmniVLReasoner(nn.Module, SupportsMultiModal, SupportsMRoPE):
    def __init__(self, *, vllm_config: VllmConfig, prefix: str = "") -> None:
        super().__init__()
        self.config = vllm_config.model_config.hf_config
        self.config.attention_bias = True  # the expert is a Qwen2 with QK-norm, which is a Qwen3 with this bias
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        self.marker_ids = tokenizer.convert_tokens_to_ids(list(IMAGE_MARKERS))
        with self._mark_language_model(vllm_config):
            self.language_model = Qwen3ForCausalLM(
                vllm_config=vllm_config, prefix=maybe_prefix(prefix, "language_model")
            )
        with self._mark_tower_model(vllm_config, "image"):
            self.vision = VisionTower(BagelConfig(**self.config.bagel))
        if not self.config.allow_causal_images:
            self._require_bidirectional_images(vllm_config)

    @classmethod
    def get_placeholder_str(cls, modality: str, i: int) -> str:
        return IMAGE_PLACEHOLDER

    def embed_multimodal(self, pixels: Iterable[Tensor] = (), **_: object) -> list[Tensor]:
        """The markers count as part of the image, which puts them inside vLLM's bidirectional span."""
        ids = torch.tensor(self.marker_ids, device=self.vision.token_positions.device)
        start, end = self.language_model.embed_input_ids(ids).chunk(2)
        return [torch.cat([start, self.vision(image), end]) for image in pixels]

    def get_mrope_input_positions(
        self, input_tokens: list[int], mm_features: list[MultiModalFeatureSpec]
    ) -> tuple[Tensor, int]:
        """All tokens of an image share one position. Also gives the next position less the number of tokens."""
        advances = torch.ones(len(input_tokens), dtype=torch.long)
        for feature in mm_features:
            span = feature.mm_position
            advances[span.offset + 1 : span.offset + span.length] = 0
        return (advances.cumsum(0) - 1).repeat(3, 1), int(advances.sum()) - len(input_tokens)

    def forward(
        self,
        input_ids: Tensor | None,
        positions: Tensor,
        intermediate_tensors: Any = None,
        inputs_embeds: Tensor | None = None,
        **_: object,
    ) -> Any:
        return self.language_model(input_ids, positions, intermediate_tensors, inputs_embeds)

    def compute_logits(self, hidden_states: Tensor) -> Any:
        return self.language_model.compute_logits(hidden_states)

    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> set[str]:
        unfilled = self.vision.destinations()

        def understanding_expert() -> Iterator[tuple[str, Tensor]]:
            """One pass over the files, which fills the ViT on the way."""
            for name, tensor in weights:
                if name in unfilled:
                    unfilled.pop(name).copy_(tensor)
                elif name.startswith("language_model.") and "_moe_gen" not in name:
                    yield name.removeprefix("language_model."), tensor

        loaded = {f"language_model.{name}" for name in self.language_model.load_weights(understanding_expert())}
        if unfilled:
            raise BadModel(f"The checkpoint lacks the tensors {', '.join(unfilled)}.")
        return loaded | {name for name, _ in self.vision.named_parameters("vision")}

    def _require_bidirectional_images(self, vllm_config: VllmConfig) -> None:
        attention = self.language_model.model.layers[0].self_attn.attn
        asked = vllm_config.model_config.is_mm_prefix_lm and attention.use_mm_prefix
        if not (asked and attention.attn_backend.supports_mm_prefix()):
            raise BadModel(
                f"vLLM's {attention.attn_backend.get_name()} backend would read images causally here, and this model "
                "was trained to read them in both directions. Serve it on a GPU with --attention-backend TRITON_ATTN. "
                """Tests may pass --hf-overrides '{"allow_causal_images": true}'."""
            )
