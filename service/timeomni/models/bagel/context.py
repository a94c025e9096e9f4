"""Sequences of text and image segments in a preallocated KV cache.

    cache:  | scratch | system | VAE | ViT | instruction | thought | spare |

The noisy image is never cached, so its keys go into the scratch rows at the front: attention without a mask does
not care about order. Any prefix of the sequence is then one contiguous window, and the branch that is guided without
text shares the full branch's cache with no copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from timeomni.models.bagel.transformer import Transformer, Window


class Segment(NamedTuple):
    """Text is causal, with a position per token. An image is bidirectional, and takes one position in all."""

    streams: list[Tensor]  # [tokens, hidden] for each expert
    is_text: bool

    @property
    def length(self) -> int:
        return sum(len(stream) for stream in self.streams)


@dataclass(frozen=True)
class Context:
    cache: Tensor
    scratch: int  # rows kept for the noisy image
    length: int = 0  # cached tokens
    position: int = 0  # the next RoPE position

    def noise_window(self) -> Window:
        return Window(self.cache[:, : self.scratch + self.length], offset=0)


def extend(transformer: Transformer, context: Context, segment: Segment) -> tuple[Context, Tensor]:
    """The context with the segment cached, and the output for its last token. The old context stays valid."""
    length = context.length + segment.length
    position = context.position + (segment.length if segment.is_text else 1)
    positions = torch.arange(context.position, position, device=context.cache.device)
    window = Window(context.cache[:, context.scratch : context.scratch + length], offset=context.length)
    output = transformer(segment.streams, positions[None], [window], causal=segment.is_text)
    return replace(context, length=length, position=position), output[0, -1]


def prefill(transformer: Transformer, segments: Sequence[Segment], scratch: int = 0, spare: int = 0) -> list[Context]:
    """The context after each segment, all in one cache with room for `spare` more tokens."""
    context = Context(transformer.new_cache(scratch + sum(segment.length for segment in segments) + spare), scratch)
    contexts = []
    for segment in segments:
        context, _ = extend(transformer, context, segment)
        contexts.append(context)
    return contexts
