"""Detection's post-processing: the best of DETR's boxes, then `torchvision`'s suppression.

The model's backbone needs `timm`.
"""

import matplotlib.cbook
import matplotlib.image
import torch
import torchvision
import transformers

MODEL = "facebook/detr-resnet-50"

# The US Navy's portrait of Grace Hopper, in the public domain, ships with Matplotlib.
with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
    photo = torch.tensor(matplotlib.image.imread(file, "jpg")).permute(2, 0, 1) / 255
model = transformers.DetrForObjectDetection.from_pretrained(MODEL)
normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])

with torch.inference_mode():
    output = model(normalize(photo).unsqueeze(0))
chances = output.logits[0].softmax(-1)[:, :-1]  # The last class is "nothing".
scores, pairs = chances.flatten().topk(300)
queries, labels = torch.unravel_index(pairs, chances.shape)
corners = torchvision.ops.box_convert(output.pred_boxes[0, queries], "cxcywh", "xyxy")
boxes = corners * torch.tensor(photo.shape[:0:-1] * 2)

for kept in torchvision.ops.batched_nms(boxes, scores, labels, iou_threshold=0.5)[:3]:
    name = model.config.id2label[int(labels[kept])]
    print(f"{name} {scores[kept]:.3f} at {boxes[kept].round().int().tolist()}")
