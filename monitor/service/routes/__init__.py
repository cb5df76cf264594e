"""Delivery of committed alerts to Alertmanager and webhooks."""

from monitor.service.routes.receivers import check_routes
from monitor.service.routes.router import Router

__all__ = ["Router", "check_routes"]
