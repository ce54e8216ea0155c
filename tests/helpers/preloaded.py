"""The fork server imports this module, so that its children start with the slow imports done."""

import gc
from importlib import import_module

MODULES = [
    "torch._dynamo",
    "torch.distributed.run",
    "accelerate.commands.launch",
    "transformers.models.bert.modeling_bert",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "tmcli.cli.app",
    "tmcli.cli.running",
    "tmcli.workflows.pretrain",
    "tmcli.workflows.train",
    "tmcli.methods.transformer.finetuning.finetune",
    "tmcli.pretraining.masked_lm.trainer",
]

gc.disable()
for name in MODULES:
    import_module(name)
gc.freeze()
gc.enable()
