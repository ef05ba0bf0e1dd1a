"""Stable Diffusion v1's UNet, trained to predict noise. Latents and text embeddings are synthetic."""

from typing import TYPE_CHECKING, Any, Literal

from seatrial_workloads.models.model import Architecture, Costs, Model, Part, attention, linear, norm

if TYPE_CHECKING:
    import torch

_LATENT_CHANNELS = 4
_HEADS = 8
_TIMESTEPS = 1000
_FIRST_BETA, _LAST_BETA = 0.00085, 0.012


class Unet(Architecture):
    """Every level but the deepest has cross-attention."""

    block_classes = ("ResnetBlock2D", "Transformer2DModel")
    max_batch_size = 32
    share_of_matmul = 0.25

    model_type: Literal["unet"] = "unet"
    sample_size: int
    block_out_channels: list[int]
    layers_per_block: int
    cross_attention_dim: int
    norm_num_groups: int
    text_length: int

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("diffusers.models.unets.unet_2d_condition",)

    def costs(self, length: int) -> Costs:
        widths, pixels = self.block_out_channels, self.sample_size**2
        width, deepest = widths[0], len(widths) - 1
        rest = linear(width, 4 * width, 1) + linear(4 * width, 4 * width, 1)  # the timestep's embedding
        rest += _convolution(_LATENT_CHANNELS, width, pixels)
        rest += norm(width) + _convolution(width, _LATENT_CHANNELS, pixels) + Part(0, 0, 2 * width * pixels)
        blocks, skips = [], [width]

        def add_layer(inputs: int, outputs: int, attends: bool) -> int:
            blocks.append(self._residual(inputs, outputs, pixels))
            if attends:
                blocks.append(self._transformer(outputs, pixels))
            return outputs

        for level, outputs in enumerate(widths):
            for _ in range(self.layers_per_block):
                width = add_layer(width, outputs, level < deepest)
                skips.append(width)
            if level < deepest:
                pixels //= 4
                rest += _convolution(width, width, pixels)
                skips.append(width)
        add_layer(width, width, True)
        add_layer(width, width, False)
        for level, outputs in reversed(list(enumerate(widths))):
            for _ in range(self.layers_per_block + 1):
                width = add_layer(width + skips.pop(), outputs, level < deepest)
            if level:
                pixels *= 4
                rest += _convolution(width, width, pixels)
        return Costs(blocks, rest)

    def _residual(self, inputs: int, outputs: int, pixels: int) -> Part:
        block = norm(inputs + outputs) + linear(4 * self.block_out_channels[0], outputs, 1)
        block += _convolution(inputs, outputs, pixels) + _convolution(outputs, outputs, pixels)
        if inputs != outputs:
            block += linear(inputs, outputs, pixels) + Part(narrow_values=inputs * pixels)
        return block + Part(0, 0, 2 * (inputs + outputs) * pixels, 0, inputs * pixels)

    def _transformer(self, width: int, pixels: int) -> Part:
        values = width * pixels
        block = norm(4 * width) + linear(width, 4 * width, pixels)  # in, out, and each attention's output
        block += linear(width, 4 * width, pixels, bias=False)  # both queries; its own keys and values
        block += linear(self.cross_attention_dim, 2 * width, self.text_length, bias=False)
        block += attention(width, pixels, pixels + self.text_length)
        block += linear(width, 8 * width, pixels) + linear(4 * width, width, pixels)
        text_values = 2 * self.text_length * (self.cross_attention_dim + width)  # into keys and values
        return block + Part(0, 0, 4 * values, 29 * values + text_values, values)

    def build(self) -> "torch.nn.Module":
        from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel

        attending = len(self.block_out_channels) - 1
        keys = self.model_dump(exclude={"model_type", "text_length"}) | {
            "down_block_types": ["CrossAttnDownBlock2D"] * attending + ["DownBlock2D"],
            "up_block_types": ["UpBlock2D"] + ["CrossAttnUpBlock2D"] * attending,
            "attention_head_dim": _HEADS,  # misnamed in diffusers
        }
        module: torch.nn.Module = UNet2DConditionModel(**keys)
        return module

    def initialize(self, module: Any, layer: Any) -> None:
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()

    def loss(self, module: "torch.nn.Module", batch_size: int, length: int, device: str) -> "torch.Tensor":
        import torch

        side = self.sample_size
        latents, noise = torch.randn(2, batch_size, _LATENT_CHANNELS, side, side, device=device)
        text = torch.randn(batch_size, self.text_length, self.cross_attention_dim, device=device)
        timesteps = torch.randint(_TIMESTEPS, (batch_size,), device=device)
        betas = torch.linspace(_FIRST_BETA**0.5, _LAST_BETA**0.5, _TIMESTEPS, device=device).square()
        signal = (1 - betas).cumprod(0)[timesteps].view(-1, 1, 1, 1)
        noisy = signal.sqrt() * latents + (1 - signal).sqrt() * noise
        (predicted,) = module(noisy, timesteps, text, return_dict=False)
        return torch.nn.functional.mse_loss(predicted.float(), noise)


def _convolution(inputs: int, outputs: int, pixels: int) -> Part:
    return linear(9 * inputs, outputs, pixels) + Part(narrow_values=inputs * pixels)


STABLE_DIFFUSION = Model(
    "Stable Diffusion v1 UNet",
    Unet(
        sample_size=64,
        block_out_channels=[320, 640, 1280, 1280],
        layers_per_block=2,
        cross_attention_dim=768,
        norm_num_groups=32,
        text_length=77,
    ),
    Unet(
        sample_size=8,
        block_out_channels=[32, 32],
        layers_per_block=1,
        cross_attention_dim=32,
        norm_num_groups=8,
        text_length=8,
    ),
)
