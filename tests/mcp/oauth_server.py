"""An MCP server and its authorization server, both from the official Python SDK, on two loopback ports.

Every login is agreed to at once. A refresh token works once, and a second use ends all logins. The SDK has no
client credentials grant, so that one is added here, behind the SDK's check of the client.
`POST /test` changes the settings in `Provider`, and answers with what has happened.
"""

import argparse
import asyncio
import secrets
import time
from typing import Any
from urllib.parse import unquote

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    ProviderTokenVerifier,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.routes import create_auth_routes
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mcp_port", type=int)
parser.add_argument("issuer_port", type=int)
options = parser.parse_args()
ISSUER = f"http://127.0.0.1:{options.issuer_port}"
RESOURCE = f"http://127.0.0.1:{options.mcp_port}/mcp"


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.lifetime = 3600
        self.delay = 0.0
        self.rotates = True
        self.is_down = False
        self.events: list[str] = []
        self.secrets: list[str] = []
        self.clients: dict[str, OAuthClientInformationFull] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}

    def secret(self) -> str:
        self.secrets.append(secrets.token_urlsafe())
        return self.secrets[-1]

    def issue(self, client: str, scopes: list[str], resource: str | None, *, renewable: bool) -> OAuthToken:
        grant: dict[str, Any] = {"client_id": client, "scopes": scopes, "resource": resource}
        access, refresh = self.secret(), self.secret() if renewable else None
        self.access[access] = AccessToken(
            token=access, expires_at=int(time.time()) + self.lifetime + 1, **grant
        )
        if refresh:
            self.refresh[refresh] = RefreshToken(token=refresh, **grant)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self.events.append("register")
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        code, asked = self.secret(), params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None) if client.client_id in self.clients else None

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        self.events.append("login")
        return self.issue(
            client.client_id, authorization_code.scopes, authorization_code.resource, renewable=True
        )

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        if refresh_token not in self.refresh or client.client_id not in self.clients:
            self.events.append("bad refresh")
            self.refresh.clear()
        return self.refresh.pop(refresh_token, None) if self.rotates else self.refresh.get(refresh_token)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self.events.append("refresh")
        await asyncio.sleep(self.delay)
        return self.issue(client.client_id, scopes, refresh_token.resource, renewable=self.rotates)

    async def load_access_token(self, token: str) -> AccessToken | None:
        if token not in self.access:
            self.events.append("bad token")
        return self.access.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)


provider = Provider()
auth = AuthSettings.model_validate(
    {
        "issuer_url": ISSUER,
        "resource_server_url": RESOURCE,
        "required_scopes": ["notes"],
        "validate_token_resource": True,
    }
)
server = MCPServer("notes", log_level="WARNING", auth=auth, token_verifier=ProviderTokenVerifier(provider))


@server.tool()
def add() -> str:
    provider.events.append("add")
    token = get_access_token()
    return f"added with {token and token.token}"


async def control(request: Request) -> Response:
    for name, value in (await request.json()).items():
        if name == "forget":
            for kind in value:
                getattr(provider, kind).clear()
        elif name == "client":
            provider.clients[value["client_id"]] = OAuthClientInformationFull.model_validate(value)
        else:
            setattr(provider, name, value)
    events, provider.events = provider.events, []
    return JSONResponse({"events": events, "secrets": provider.secrets})


async def client_credentials(request: Request) -> Response:
    try:
        client = await ClientAuthenticator(provider).authenticate_request(request)
    except AuthenticationError:
        return JSONResponse({"error": "invalid_client"}, 401)
    provider.events.append("client credentials")
    form = await request.form()
    token = provider.issue(
        client.client_id, str(form["scope"]).split(), str(form["resource"]), renewable=False
    )
    # Real servers also depart from the standard like this.
    return JSONResponse(
        {"access_token": token.access_token, "expires_in": str(token.expires_in), "scope": ["notes"]}
    )


registration = ClientRegistrationOptions(enabled=True, valid_scopes=["notes"])
routes = create_auth_routes(provider, AnyHttpUrl(ISSUER), client_registration_options=registration)
sdk_issuer = Starlette(routes=[*routes, Route("/test", control, methods=["POST"])])


async def issuer(scope: Scope, receive: Receive, send: Send) -> None:
    request = Request(scope, receive)
    body = await request.body()

    async def again() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    if scope["path"] == "/token" and provider.is_down:
        await Response(status_code=503)(scope, again, send)
    elif scope["path"] == "/token" and f"resource={RESOURCE}" not in unquote(body.decode()):
        await JSONResponse({"error": "invalid_target"}, 400)(scope, again, send)
    elif b"grant_type=client_credentials" in body:
        await (await client_credentials(request))(scope, again, send)
    else:
        await sdk_issuer(scope, again, send)


async def main() -> None:
    common: dict[str, Any] = {"host": "127.0.0.1", "log_level": "warning", "timeout_graceful_shutdown": 1}
    configs = [
        uvicorn.Config(issuer, port=options.issuer_port, lifespan="off", **common),
        uvicorn.Config(server.streamable_http_app(), port=options.mcp_port, **common),
    ]
    await asyncio.gather(*(uvicorn.Server(config).serve() for config in configs))


asyncio.run(main())
