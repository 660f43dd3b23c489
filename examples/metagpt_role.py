"""A MetaGPT Role that writes and repairs a rule: python examples/metagpt_role.py "DESCRIPTION"

Needs MetaGPT 0.8.2 and its config2.yaml. Two further arguments name an exposed and a secured server.
"""

import asyncio
import sys

from metagpt.configs.llm_config import LLMType
from metagpt.provider.llm_provider_registry import register_provider
from metagpt.provider.openai_api import OpenAILLM
from metagpt.roles import Role

from policyql.llm.metagpt import WriteRule


@register_provider(LLMType.OPENAI)
class ReasoningModel(OpenAILLM):
    """OpenAI's reasoning models refuse the `max_tokens` and `temperature` that MetaGPT sends."""

    def _cons_kwargs(self, *arguments, **options):
        fields = super()._cons_kwargs(*arguments, **options)
        del fields["max_tokens"], fields["temperature"]
        return fields | {"extra_body": {"max_completion_tokens": 16_000}}


class RuleAuthor(Role):
    name: str = "Rule author"
    profile: str = "Detection engineer"

    def __init__(self, **fields):
        super().__init__(**fields)
        self.set_actions([WriteRule(target="nuclei", exposed=sys.argv[2:3], secured=sys.argv[3:4])])


print(asyncio.run(RuleAuthor().run(sys.argv[1])).content)
