"""A median filter takes salt-and-pepper noise out of a photograph."""

import matplotlib.cbook
import matplotlib.image
import torch

# The US Navy's portrait of Grace Hopper, in the public domain, ships with Matplotlib.
with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
    photo = torch.tensor(matplotlib.image.imread(file, "jpg")).permute(2, 0, 1) / 255

torch.manual_seed(0)
noisy = torch.where(torch.rand(photo.shape) < 0.2, torch.rand(photo.shape).round(), photo)


def decibels(image):
    return -10 * (image - photo).square().mean().log10()


print(f"noisy: {decibels(noisy):.3f} dB")
for size in (3, 5, 7):
    padded = torch.nn.functional.pad(noisy, [size // 2] * 4, "reflect")
    windows = padded.unfold(1, size, 1).unfold(2, size, 1).flatten(-2)
    print(f"{size} by {size}: {decibels(windows.median(-1).values):.3f} dB")
