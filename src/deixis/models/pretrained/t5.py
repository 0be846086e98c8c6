"""T5 (Raffel et al. 2020), with its later gated variant."""

import torch

from deixis.models.folder import System
from deixis.models.languages import LanguageTags
from deixis.models.pretrained.checkpoint import ACTIVATIONS, Checkpoint, assembled
from deixis.models.transformer import TransformerConfig

TASKS = {"de": "German", "fr": "French", "ro": "Romanian"}


def convert_t5(checkpoint: Checkpoint) -> System:
    config, theirs = checkpoint.config, checkpoint.weights()
    width, head_width = config["d_model"], config["d_kv"]
    projection = config.get("feed_forward_proj", "relu")
    activation, gated = "gelu_new" if projection == "gated-gelu" else projection.split("-")[-1], "-" in projection

    stacks, ours = [], {}
    for stack in ("encoder", "decoder"):
        layers = config.get(f"num_{stack}_layers") or config["num_layers"]
        stacks.append(
            TransformerConfig(
                layers=layers,
                heads=config["num_heads"],
                head_width=head_width,
                feed_forward=config["d_ff"],
                activation=ACTIVATIONS.get(activation, activation),
                gated=gated,
                norm="rms",
                norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
                dropout=config.get("dropout_rate", 0.1),
                positions="t5",
                buckets=config.get("relative_attention_num_buckets", 32),
                max_distance=config.get("relative_attention_max_distance", 128),
            )
        )
        distances = theirs[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        ours[f"{stack}.positions.distances.scores"] = distances
        ours[f"{stack}.norm.weight"] = theirs[f"{stack}.final_layer_norm.weight"]
        sublayers = {"self_attention": "SelfAttention", "source_attention": "EncDecAttention"}
        sublayers = (sublayers if stack == "decoder" else {"self_attention": "SelfAttention"}) | {
            "feed_forward": "DenseReluDense"
        }
        for layer in range(layers):
            for number, (our_name, their_name) in enumerate(sublayers.items()):
                home, own = f"{stack}.block.{layer}.layer.{number}", f"{stack}.layers.{layer}.{our_name}"
                if our_name == "feed_forward":
                    parts = {"expand": ["wi_0", "wi_1"] if gated else ["wi"], "output": ["wo"]}
                else:  # T5 does not divide its scores by √d, and we do
                    theirs[f"{home}.{their_name}.q.weight"] *= head_width**0.5
                    parts = (
                        {"query": ["q"], "key_value": ["k", "v"]} if number else {"query_key_value": ["q", "k", "v"]}
                    )
                    parts["output"] = ["o"]
                for part, names in parts.items():
                    ours[f"{own}.{part}.weight"] = torch.cat(
                        [theirs[f"{home}.{their_name}.{one}.weight"] for one in names]
                    )
                ours[f"{own}.norm.weight"] = theirs[f"{home}.layer_norm.weight"]

    # T5 does not scale its embeddings up, and the original scales its output down: one division serves both.
    table, output = theirs["shared.weight"] * width**-0.5, theirs.get("lm_head.weight", theirs["shared.weight"])
    if config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)):
        output = output * width**-0.5

    cutter, ids, special = checkpoint.tokenizer("spiece.model")
    vocabulary = checkpoint.vocabulary(cutter, ids, len(table), special["<unk>"])
    prefixes = {code: f"translate English to {name}:" for code, name in TASKS.items()}
    tags = LanguageTags(asking_for={code: tuple(vocabulary.encode(prefix)) for code, prefix in prefixes.items()})
    about = {"family": "t5", "source_language": "en", "tags": tags}
    return assembled(about, (stacks[0], stacks[1]), (vocabulary, vocabulary), (table, table, output), ours)
