"""A Hugging Face model with one output scores each prompt and completion.

The default is a small relevance model that runs on a CPU. Needs `pip install torch transformers`.
"""

from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rewardhost import ConfigError

DEFAULTS = {"model": "cross-encoder/ms-marco-MiniLM-L6-v2", "device": "cpu", "batch_size": 32}


class RewardModel:
    def rewardhost_setup(self, config: dict[str, Any]) -> None:
        settings: dict[str, Any] = DEFAULTS | config
        self.batch_size = settings["batch_size"]
        self.tokenizer = AutoTokenizer.from_pretrained(settings["model"])
        self.model = AutoModelForSequenceClassification.from_pretrained(settings["model"]).to(settings["device"]).eval()
        if (outputs := self.model.config.num_labels) != 1:
            raise ConfigError(f"a reward model has one output, but {settings['model']} has {outputs}")

    def rewardhost_describe(self) -> dict[str, Any]:
        return {
            "name": "reward_model",
            "reads": {"prompt": str, "completion": str},
            "adds": {},
            "independent": True,
            "options": {
                "model": "A name on the Hugging Face Hub, or a folder.",
                "device": "A PyTorch device.",
                "batch_size": "Rows in one forward pass.",
            },
        }

    @torch.inference_mode()
    def rewardhost_score(self, batch: dict[str, list[str]], rows: int) -> list[float]:
        prompts, completions = batch["prompt"], batch["completion"]
        # Rows of like length go together, so that little of each pass is padding.
        order = sorted(range(rows), key=lambda row: len(prompts[row]) + len(completions[row]))
        rewards = [0.0] * rows
        for start in range(0, rows, self.batch_size):
            chosen = order[start : start + self.batch_size]
            pairs = [(prompts[row], completions[row]) for row in chosen]
            inputs = self.tokenizer(pairs, padding=True, truncation=True, return_tensors="pt").to(self.model.device)
            for row, logit in zip(chosen, self.model(**inputs).logits[:, 0].tolist(), strict=True):
                rewards[row] = logit
        return rewards
