"""A small chat model plays the guessing game, on the CPU. It needs torch and transformers.

python examples/guessing_model.py [MODEL]
"""

import sys

from guessing_game import play
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed


def chat_policy(name):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")

    def policy(histories):
        inputs = tokenizer.apply_chat_template(
            histories, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
        )
        outputs = model.generate(**inputs, max_new_tokens=16, do_sample=True, pad_token_id=tokenizer.pad_token_id)
        return tokenizer.batch_decode(outputs[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    return policy


if __name__ == "__main__":
    set_seed(0)
    name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
    play(chat_policy(name), secrets=[1, 2, 3, 4], top=4, max_turns=3)
