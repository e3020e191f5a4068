"""Backbones small enough to train in a test, saved in the transformers format."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from tod_cli.core.text_normalization import ALPHABET
from tod_cli.models.mintl.backbone import SPECIAL_TOKEN_SOURCES

VOCABULARY_WORDS = """restaurant food italian spanish chinese area north south centre search
please in the thai any phone request dontcare hotel same"""


def build_tiny_t5(**config_overrides):
    torch.manual_seed(0)
    sizes = {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_heads": 4, "num_layers": 2}
    config = transformers.T5Config(vocab_size=128, dropout_rate=0.0, **sizes, **config_overrides)
    return transformers.T5ForConditionalGeneration(config).eval()


def build_tiny_flan():
    """Build a T5 with gated feed-forward layers and an untied output layer."""
    t5 = build_tiny_t5(feed_forward_proj="gated-gelu", tie_word_embeddings=False)
    t5.lm_head.weight = torch.nn.Parameter(torch.randn_like(t5.lm_head.weight) / 8)
    return t5


def build_tiny_bart():
    torch.manual_seed(0)
    config = transformers.BartConfig(
        vocab_size=128,
        d_model=64,
        init_std=0.1,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=128,
        decoder_ffn_dim=128,
    )
    bart = transformers.BartForConditionalGeneration(config).eval()
    for name, weight in bart.named_parameters():
        if name.endswith("bias"):
            weight.data += torch.randn_like(weight) / 10
    return bart


def save_bert(directory):
    torch.manual_seed(0)
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *ALPHABET,
        "=",
        *VOCABULARY_WORDS.split(),
    ]
    tokens += (f"##{letter}" for letter in ALPHABET)
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary).save_pretrained(directory)
    sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    config = transformers.BertConfig(
        vocab_size=len(tokens), intermediate_size=64, initializer_range=0.2, **sizes, **no_dropout
    )
    transformers.BertModel(config).save_pretrained(directory)
    return directory


def save_backbone(directory, build_backbone=build_tiny_t5):
    tokens = [
        *SPECIAL_TOKEN_SOURCES,
        "▁",
        *ALPHABET,
        *(f"▁{word}" for word in VOCABULARY_WORDS.split()),
    ]
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in tokens], unk_id=2))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(directory)
    build_backbone().save_pretrained(directory)
    return directory
