"""Asks an OpenAI-compatible server, with retries and pacing. It needs the extra `http`."""

from .chat import Answer, Client
from .errors import Refused, RequestFailed, TooLong, Unavailable, Unreadable
from .protocol import Reply

__all__ = ["Answer", "Client", "Refused", "Reply", "RequestFailed", "TooLong", "Unavailable", "Unreadable"]
