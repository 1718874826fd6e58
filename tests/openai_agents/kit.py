from agents import OpenAIChatCompletionsModel, OpenAIResponsesModel
from openai import AsyncOpenAI, DefaultAsyncHttpxClient

APIS = {"responses": OpenAIResponsesModel, "chat": OpenAIChatCompletionsModel}


def model_on(server, api="responses"):
    """It keeps no connection open, since the tests call it from several event loops."""
    client = DefaultAsyncHttpxClient(headers={"Connection": "close"})
    return APIS[api]("gpt-6-luna", AsyncOpenAI(base_url=server.base_url, api_key="unused", http_client=client))
