"""Small random translators with their tokenizers, built and saved by transformers."""

import io
import json
import random

import sentencepiece
import torch

KINDS = ["t5", "t5-gated", "marian", "marian-multi", "marian-separate", "m2m", "nllb"]
ENGLISH = ["The", "dog", "runs", "quickly", "in", "park.", "A", "woman's", "hat,", "translate", "English", "to", "X1"]
GERMAN = ["Der", "Hund", "läuft", "schnell", "im", "Park.", "Eine", "Frau,", "German:", "French:", "Romanian:", "X1"]
NLLB_LANGUAGES = ["arb_Arab", "arz_Arab", "deu_Latn", "eng_Latn", "por_Latn", "zho_Hans", "zho_Hant"]


def sentences(words, count=200):
    chance = random.Random(0)
    return [" ".join(chance.choices(words, k=chance.randint(1, 12))) for _ in range(count)]


def subwords(path, words, **settings):
    content = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(words)),
        model_writer=content,
        vocab_size=80,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    path.write_bytes(content.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=content.getvalue())
    return [model.id_to_piece(token) for token in range(3, model.get_piece_size())]


def numbered(path, pieces):
    path.write_text(json.dumps({piece: token for token, piece in enumerate(dict.fromkeys(pieces))}))
    return str(path)


def build_foreign(kind, folder):
    import transformers

    folder.mkdir()
    torch.manual_seed(0)
    shape = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 20, "decoder_ffn_dim": 24}
    shape |= {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
    if kind.startswith("t5"):
        subwords(folder / "spiece.model", ENGLISH + GERMAN, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
        tokenizer = transformers.T5Tokenizer.from_pretrained(folder, extra_ids=4)
        shape = {"d_model": 16, "d_kv": 6, "d_ff": 20, "num_layers": 2, "num_decoder_layers": 1, "num_heads": 2}
        if kind == "t5-gated":
            shape |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
            (folder / "spiece.model").unlink()
        config = transformers.T5Config(vocab_size=len(tokenizer) + 3, decoder_start_token_id=0, **shape)
    elif kind.startswith("marian"):
        source, target = subwords(folder / "source.spm", ENGLISH), subwords(folder / "target.spm", GERMAN)
        tags, settings = [">>fra<<", ">>deu<<"] * (kind == "marian-multi"), {"source_lang": "en", "target_lang": "de"}
        pieces = ["</s>", "<unk>", "<pad>", *tags, *source, *target]
        if kind == "marian-separate":
            pieces, other = pieces[: 3 + len(source)], numbered(folder / "target_vocab.json", pieces[:3] + target)
            settings |= {"separate_vocabs": True, "target_vocab_file": other}
            shape |= {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": 3 + len(target)}
        files = str(folder / "source.spm"), str(folder / "target.spm"), numbered(folder / "vocab.json", pieces)
        tokenizer = transformers.MarianTokenizer(*files, **settings | ({"target_lang": "mul"} if tags else {}))
        shape |= {"scale_embedding": not tags, "activation_function": "gelu" if tags else "swish"}
        config = transformers.MarianConfig(
            **{"decoder_vocab_size": None} | shape,
            vocab_size=len(set(pieces)),
            pad_token_id=2,
            decoder_start_token_id=2,
            eos_token_id=0,
        )
    else:
        spm = folder / "sentencepiece.bpe.model"
        pieces = ["<s>", "<pad>", "</s>", "<unk>", *subwords(spm, ENGLISH + GERMAN, model_type="bpe")]
        if kind == "m2m":
            tokenizer = transformers.M2M100Tokenizer(
                numbered(folder / "vocab.json", pieces[:4] + pieces[:3:-1]), str(spm)
            )
        else:
            tokenizer = transformers.NllbTokenizer.from_pretrained(folder, extra_special_tokens=NLLB_LANGUAGES)
        config = transformers.M2M100Config(vocab_size=len(pieces) + 210, **shape)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    with torch.no_grad():  # so that no norm is the identity and no bias is zero
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            tensor += 0 if "embed_positions" in name else 0.3 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
