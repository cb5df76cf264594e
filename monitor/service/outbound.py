"""What every outgoing connection shares: whom it trusts, and which proxy it takes."""

import ssl
from base64 import b64encode
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL


def tls_context(
    cafile: Path | None = None, certfile: Path | None = None, keyfile: Path | None = None
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=cafile)
    # Python's strictness refuses an authority without a key usage, as `openssl req -x509` makes them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certfile:
        context.load_cert_chain(certfile, keyfile, password="")  # or OpenSSL would prompt for one
    return context


def http_session(context: ssl.SSLContext | None = None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context or tls_context()))


def basic_login(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def proxy_for(url: URL | str) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY and NO_PROXY. aiohttp's `trust_env` would send ~/.netrc's logins too."""
    url = URL(url)
    stays_here = url.scheme == "http" and url.host in ("localhost", "127.0.0.1", "::1")
    if stays_here or not (proxy := getproxies().get(url.scheme)) or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
