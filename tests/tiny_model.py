"""A tiny random model and its tokenizers, for real trainers."""

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nOPENING{% endif %}"
)


def tokenizer_of(words=(), special=(), opening=""):
    """A token for each of the words, or else for each byte. Its chat template ends a prompt with `opening`."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    names = ["<pad>", "<|im_end|>", *special, *(words or sorted(pre_tokenizers.ByteLevel.alphabet()))]
    vocabulary = {name: number for number, name in enumerate(names)}
    if words:
        tokens = Tokenizer(models.WordLevel(vocabulary, words[0]))
        tokens.pre_tokenizer = pre_tokenizers.Whitespace()
    else:
        tokens = Tokenizer(models.BPE(vocabulary, []))
        tokens.pre_tokenizer, tokens.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokens.add_special_tokens(list(special))
    template = TEMPLATE.replace("OPENING", opening)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokens, pad_token="<pad>", eos_token="<|im_end|>", chat_template=template
    )


def grpo(functions, rows, folder, tokenizer=None, **settings):
    """A trainer whose every step has four completions for each of the rows, unless `settings` say otherwise."""
    from datasets import Dataset
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed
    from trl import GRPOConfig, GRPOTrainer

    set_seed(0)
    tokenizer = tokenizer or tokenizer_of("?1234")
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), pad_token_id=0, eos_token_id=1, **shape))
    sizes = {"per_device_train_batch_size": 4 * len(rows), "num_generations": 4, "max_completion_length": 6}
    settings = sizes | {"max_steps": 3, "logging_steps": 1, "save_strategy": "no"} | settings
    args = GRPOConfig(str(folder), use_cpu=True, bf16=False, **settings)
    return GRPOTrainer(model, functions, args, Dataset.from_list(rows), processing_class=tokenizer)
