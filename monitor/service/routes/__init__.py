"""Delivery of committed alerts to Alertmanager, webhooks, chat, pagers and e-mail."""

from monitor.service.routes.checking import check_routes
from monitor.service.routes.router import Router

__all__ = ["Router", "check_routes"]
