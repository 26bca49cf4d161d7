"""Trains a small model on sums with TRL's GRPO, rewarded by the pipeline in train_trl.toml. It runs on a CPU.

pip install trl
python examples/train_trl.py --steps 2
"""

import argparse
import tempfile
from pathlib import Path

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from rewardhost.integrations.trl import reward_func

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a chat model's name or folder")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--output", help="where to save the trained model")
arguments = parser.parse_args()

sums = [
    {"prompt": [{"role": "user", "content": f"What is {a} + {b}?"}], "answer": a + b}
    for a in range(2, 20)
    for b in range(2, 20)
]

with tempfile.TemporaryDirectory() as scratch:
    trainer = GRPOTrainer(
        model=arguments.model,
        reward_funcs=reward_func(Path(__file__).with_suffix(".toml")),
        train_dataset=Dataset.from_list(sums),
        args=GRPOConfig(
            output_dir=scratch,
            max_steps=arguments.steps,
            per_device_train_batch_size=4,
            num_generations=4,
            max_completion_length=16,
            logging_steps=1,
            save_strategy="no",
            use_cpu=not torch.cuda.is_available(),
            bf16=torch.cuda.is_available(),
        ),
    )
    trainer.train()
    if arguments.output:
        trainer.save_model(arguments.output)
