"""Turns a request's image into pixels for the ViT, and its placeholder into one token per patch and marker."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from transformers.feature_extraction_utils import BatchFeature
from vllm.multimodal.inputs import MultiModalFieldConfig, MultiModalKwargsItems
from vllm.multimodal.parse import MultiModalDataItems
from vllm.multimodal.processing import (
    BaseDummyInputsBuilder,
    BaseMultiModalProcessor,
    BaseProcessingInfo,
    PromptReplacement,
)

from timeomni.models.bagel.config import IMAGE_MARKERS, BagelConfig
from timeomni.models.bagel.images import fit_for_vit
from timeomni.models.bagel.vllm_plugin import IMAGE_PLACEHOLDER


class ProcessingInfo(BaseProcessingInfo):
    @property
    def config(self) -> BagelConfig:
        return BagelConfig(**self.get_hf_config().bagel)

    def image_tokens(self, height: int, width: int) -> int:
        return height * width // self.config.vit_patch**2 + len(IMAGE_MARKERS)

    def get_supported_mm_limits(self) -> Mapping[str, int]:
        return {"image": 1}

    def get_mm_max_tokens_per_item(self, seq_len: int, mm_counts: Mapping[str, int]) -> Mapping[str, int]:
        return {"image": self.image_tokens(self.config.image_side, self.config.image_side)}


class DummyInputs(BaseDummyInputsBuilder[ProcessingInfo]):
    """The largest input, with which vLLM measures its memory."""

    def get_dummy_text(self, mm_counts: Mapping[str, int]) -> str:
        return IMAGE_PLACEHOLDER * mm_counts.get("image", 0)

    def get_dummy_mm_data(self, seq_len: int, mm_counts: Mapping[str, int], mm_options: object) -> dict[str, Any]:
        side = self.info.config.image_side
        return {"image": self._get_dummy_images(width=side, height=side, num_images=mm_counts.get("image", 0))}


class Processor(BaseMultiModalProcessor[ProcessingInfo]):
    def _call_hf_processor(self, hf_data: Mapping[str, Any], hf_kwargs: Mapping[str, object]) -> BatchFeature:
        images = [fit_for_vit(np.asarray(image.convert("RGB")), self.info.config) for image in hf_data["images"]]
        return BatchFeature({"pixels": [torch.from_numpy(image) for image in images]})

    def _get_mm_fields_config(
        self, hf_inputs: BatchFeature, hf_processor_mm_kwargs: Mapping[str, object]
    ) -> Mapping[str, MultiModalFieldConfig]:
        return {"pixels": MultiModalFieldConfig.batched("image")}

    def _get_prompt_updates(
        self,
        mm_items: MultiModalDataItems,
        hf_processor_mm_kwargs: Mapping[str, object],
        out_mm_kwargs: MultiModalKwargsItems,
    ) -> list[PromptReplacement]:
        placeholder: int = self.info.get_tokenizer().convert_tokens_to_ids(IMAGE_PLACEHOLDER)

        def expand(index: int) -> list[int]:
            height, width, _ = out_mm_kwargs["image"][index]["pixels"].data.shape
            tokens: int = self.info.image_tokens(height, width)
            return [placeholder] * tokens

        return [PromptReplacement(modality="image", target=[placeholder], replacement=expand)]
