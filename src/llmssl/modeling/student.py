"""The student: a Hugging Face encoder, its pooling and a linear head."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from ..data.tokenizer import HeadTailTokenizer, Tokens, batch_by_length, get_frame
from ..errors import InputError
from ..utils.devices import release_memory, select_device, select_dtype
from ..utils.model_loading import load_pretrained, suppress_library_logs
from ..utils.progress import track_progress
from .encoder_card import add_prompt, read_encoder_card
from .packing import PACKED_ATTENTION, Packing

# Each block of features has this norm, so that one learning rate suits every encoder's head.
FEATURE_NORM = 6.0
_BATCH_TOKENS = 2048
_BATCHES_PER_RELEASE = 16  # after every batch, it would cost a third more time
_CPU_GROUP_SIZE, _GPU_GROUP_SIZE = 8, 64  # texts per padded forward pass


class Student(nn.Module):
    """A text classifier.

    Its features are two blocks of `hidden_size`: the pooled last layer, and the mean of the inner
    layers. The head reads the first, or both.

    Args:
        name: A Hugging Face model id or a local directory.
        max_length: The most tokens that the encoder reads of a text.
        tail: How many of those come from the end of a longer text.
        window_count: A longer text is read in up to this many windows, whose features are averaged.
        role: The option that gave `name`, for error messages.
    """

    def __init__(
        self,
        name: str,
        max_length: int,
        device: str = "auto",
        tail: int = 0,
        window_count: int = 1,
        role: str = "student",
    ) -> None:
        super().__init__()
        self.name, self.role = name, role
        self.init_arguments = (name, max_length, device, tail, window_count)
        torch_device = select_device(device)
        self.encoder = load_pretrained(AutoModel, name, role, dtype=torch.float32)
        config = self.encoder.config
        if config.is_encoder_decoder:
            raise InputError(f"'{name}' is not an encoder. Give --{role} a model such as BERT.")
        config.use_cache = False
        tokenizer, self.card = load_pretrained(AutoTokenizer, name, role), read_encoder_card(name)
        # RoBERTa-style models count positions from after the padding id.
        embeddings = getattr(self.encoder, "embeddings", None)
        self._first_position = getattr(embeddings, "padding_idx", -1) + 1
        max_positions = getattr(config, "max_position_embeddings", 512) - self._first_position
        self.tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        prompt_ids = self.tokenizer.encode(self.card.prompt.rstrip(), add_special_tokens=False).ids
        if prompt_ids:
            add_prompt(self.tokenizer, self.card.prompt)
        self.special_ids = frozenset([*tokenizer.all_special_ids, *prompt_ids])
        self.max_length = min(max_length + len(prompt_ids), max_positions)
        self.head_tail_tokenizer = HeadTailTokenizer(
            self.tokenizer.to_str(),
            get_frame(self.tokenizer),
            self.max_length,
            min(tail, self.max_length // 2),
            window_count,
        )
        self.hidden_size = config.hidden_size
        self.head = nn.Linear(self.hidden_size, 1)
        self.move_to(torch_device)
        self._default_attention = config._attn_implementation
        self.is_packed = False
        # On a GPU, one padded batch is faster than many small attention calls.
        self.set_packed(torch_device.type == "cpu" and self._supports_packing())

    def load_encoder(self, weights: bytes) -> None:
        """Load the encoder from `weights`, the content of a model directory's weights file."""
        saved = safetensors.torch.load(weights).items()
        self.encoder.load_state_dict(
            {name.removeprefix("encoder."): w for name, w in saved if name.startswith("encoder.")}
        )

    def move_to(self, device: torch.device) -> None:
        self.device, self.dtype = device, select_dtype(device)
        self.to(device).eval()

    def set_packed(self, is_packed: bool) -> None:
        self.set_attention(PACKED_ATTENTION if is_packed else self._default_attention)

    def set_attention(self, implementation: str) -> None:
        self.is_packed = implementation == PACKED_ATTENTION
        with suppress_library_logs():
            self.encoder.set_attn_implementation(implementation)

    @torch.no_grad()
    def _supports_packing(self) -> bool:
        """Not every architecture lets its attention be replaced, so compare packed with padded."""
        probe = self.tokenize(["a short one", "word by word " * self.max_length])
        expected = self.compute_features(probe, exact=True)
        with suppress(ValueError, TypeError, RuntimeError, IndexError, KeyError):
            self.set_packed(True)
            return torch.allclose(self.compute_features(probe, exact=True), expected, atol=1e-3)
        return False

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        return self.head_tail_tokenizer.clip(self.head_tail_tokenizer.encode_unclipped(texts))

    def embed_tokens(self, tokens: Tokens) -> Tensor:
        """Return shape (text_count, token_count, hidden_size), with zeros as padding."""
        ids = pad_sequence([torch.tensor(row) for row in tokens], True, -1).to(self.device)
        return self.encoder.get_input_embeddings()(ids.clamp(min=0)) * (ids >= 0)[..., None]

    def compute_features(
        self, tokens: Tokens, shift: Tensor | None = None, exact: bool = False
    ) -> Tensor:
        """Return shape (text_count, 2 * hidden_size).

        Args:
            shift: Is added to the result of `embed_tokens`.
            exact: Compute in float32, even where the device has bfloat16.
        """
        windows, counts = self.head_tail_tokenizer.split_windows(tokens)
        embedded = self.embed_tokens(windows)
        if shift is not None:
            embedded = embedded + shift
        sum_states = self._sum_packed_states if self.is_packed else self._sum_padded_states
        uses_autocast = not exact and self.dtype != torch.float32
        with torch.autocast(self.device.type, torch.bfloat16, enabled=uses_autocast):
            sums = sum_states(embedded, [len(row) for row in windows])
        features = normalise_features(sums)
        if len(windows) == len(tokens):
            return features
        return torch.stack([part.mean(dim=0) for part in features.split(counts)])

    def compute_hidden_states(
        self, positions: Tensor, lengths: Tensor | int, **inputs: Any
    ) -> Tensor:
        """Return shape (text_count, token_count, 2 * hidden_size), whose sum pools a text.

        Args:
            positions: Of each token in its text; broadcastable to (text_count, token_count).
            lengths: Of each token's text, likewise.
        """
        outputs = self.encoder(**inputs, output_hidden_states=True)
        layer_count = len(outputs.hidden_states) - 1
        inner = outputs.hidden_states[min(layer_count // 2 + 1, layer_count - 1) : layer_count]
        weights = self.card.compute_pooling_weights(positions, lengths)[..., None]
        return torch.cat([outputs[0] * weights, sum(inner[1:], inner[0])], dim=-1)

    def _sum_packed_states(self, embedded: Tensor, lengths: list[int]) -> Tensor:
        packing = Packing(lengths)
        states = self.compute_hidden_states(
            packing.positions,
            torch.tensor(lengths)[packing.text_indices],
            inputs_embeds=packing.pack(embedded)[None],
            position_ids=packing.positions[None] + self._first_position,
            token_type_ids=torch.zeros_like(packing.positions)[None],
            packing=packing,
        )
        return packing.sum_by_text(states.squeeze(0), len(lengths))

    def _sum_padded_states(self, embedded: Tensor, lengths: list[int]) -> Tensor:
        """Group texts of similar length, to minimise padding."""
        sizes = torch.tensor(lengths)
        order, sums = sizes.argsort(stable=True), []
        for group in order.split(_CPU_GROUP_SIZE if self.device.type == "cpu" else _GPU_GROUP_SIZE):
            positions = torch.arange(lengths[group[-1]], device=self.device)
            mask = positions < (group_sizes := sizes[group, None].to(self.device))
            states = self.compute_hidden_states(
                positions,
                group_sizes,
                inputs_embeds=embedded[group, : len(positions)],
                attention_mask=mask.long(),
            )
            sums.append((states.float() * mask[..., None]).sum(dim=1))
        return torch.cat(sums)[order.argsort()]

    def forward(self, tokens: Tokens, shift: Tensor | None = None, exact: bool = False) -> Tensor:
        return self.classify(self.compute_features(tokens, shift, exact))

    def classify(self, features: Tensor) -> Tensor:
        return self.head(features[:, : self.head.in_features])

    def set_head(self, weight: Tensor, bias: Tensor) -> None:
        self.head = nn.utils.skip_init(nn.Linear, weight.shape[1], len(weight), device=self.device)
        self.head.load_state_dict({"weight": weight, "bias": bias})

    def resize_head(self, output_count: int) -> None:
        """Add outputs that start at zero, or drop the last ones."""
        extra = output_count - self.head.out_features
        weight = nn.functional.pad(self.head.weight.detach(), (0, 0, 0, extra))
        self.set_head(weight, nn.functional.pad(self.head.bias.detach(), (0, extra)))

    @torch.no_grad()
    def compute_in_batches(self, tokens: Tokens, title: str, compute: Callable[..., Any]) -> Tensor:
        """Apply `compute` (the student, or its `compute_features`) in batches, with progress."""
        order, outputs = [], []
        with track_progress(title, len(tokens)) as advance:
            for batch in batch_by_length(tokens, _BATCH_TOKENS):
                outputs.append(compute([tokens[row] for row in batch]).cpu())
                order += batch
                advance(len(batch))
                if len(outputs) % _BATCHES_PER_RELEASE == 0:
                    release_memory()
        return torch.cat(outputs)[torch.tensor(order).argsort()]


def normalise_features(sums: Tensor) -> Tensor:
    """Scale both blocks of `sums`, shape (text_count, 2 * hidden_size), to FEATURE_NORM."""
    blocks = nn.functional.normalize(sums.reshape(sums.shape[0], 2, -1), dim=-1)
    return FEATURE_NORM * blocks.flatten(1)
