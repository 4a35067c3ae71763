"""Django settings. What an operator may change comes from `VCWEB_…` variables."""

from importlib.metadata import distribution
from pathlib import Path

import environ

from vcweb.config import environment
from vcweb.config.data_folder import DataFolder

env = environ.Env()
env.prefix = "VCWEB_"
_data = DataFolder.configured()
_package = Path(__file__).resolve().parent
# A wheel carries these two folders inside the package; a checkout has them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

SECRET_KEY = env.str("SECRET_KEY", "").strip() or _data.secret_key
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS += [host.strip() for host in env.list("ALLOWED_HOSTS", default=[])]
CSRF_TRUSTED_ORIGINS = [each.strip() for each in env.list("CSRF_TRUSTED_ORIGINS", default=[])]
OWNER_LABEL = environment.owner_label()
LEASE_NAMESPACE = environment.lease_namespace()
LEASE_SECONDS = environment.whole_number("LEASE_SECONDS", 15, least=6, most=120)
PREVIEWS_A_MINUTE = 30

if PUBLIC_URL := environment.public_url():
    ALLOWED_HOSTS.append(PUBLIC_URL.hostname or "")
    CSRF_TRUSTED_ORIGINS.append(f"{PUBLIC_URL.scheme}://{PUBLIC_URL.netloc}")
BEHIND_TLS = bool(PUBLIC_URL and PUBLIC_URL.scheme == "https")
PROXY_COUNT = environment.whole_number("PROXY_COUNT", int(BEHIND_TLS), least=0, most=10)
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = BEHIND_TLS
SECURE_SSL_HOST = PUBLIC_URL and PUBLIC_URL.netloc
SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz|metrics)$"]  # these are asked past the proxy
SECURE_HSTS_SECONDS = 365 * 86400 * BEHIND_TLS
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = BEHIND_TLS

INSTALLED_APPS = [
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "vcweb.accounts.admin_config.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "vcweb.accounts",
    "vcweb.dashboard",
    "vcweb.mirror",
]
MIDDLEWARE = [
    "vcweb.http.middleware.monitored_by_address",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "vcweb.http.middleware.content_security_policy",
    "vcweb.http.middleware.without_nul",
    "vcweb.http.middleware.short_searches",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "vcweb.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": _data.database,
        "OPTIONS": {
            # Otherwise two transactions that read and then write fail at once, timeout or not.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        },
        "CONN_MAX_AGE": None,
    }
}
if _postgresql := environment.postgresql():
    DATABASES = {"default": _postgresql}
MIGRATE_ON_START = environment.switch("MIGRATE_ON_START")
if _redis := environment.redis_url():
    CACHES = {
        "default": {
            "BACKEND": "vcweb.config.cache.SharedCache",
            "LOCATION": [_redis],
            "KEY_PREFIX": "vcweb",
            "OPTIONS": {"serializer": "vcweb.config.cache.PlainData", **environment.REDIS_TIMEOUTS},
        }
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

AUTHENTICATION_BACKENDS = [
    "django.contrib.auth.backends.ModelBackend",
    "vcweb.accounts.operators.OperatorPermissions",
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "overview"
# Cookies ignore the port, so Django's default names would clash with other apps on localhost.
SESSION_COOKIE_NAME = "vcweb_session"
CSRF_COOKIE_NAME = "vcweb_csrf"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20

OIDC_NAME = ""
OIDC_GROUPS_CLAIM = env.str("OIDC_GROUPS_CLAIM", "").strip() or "groups"
OIDC_ROLES = environment.oidc_roles(env.str("OIDC_ROLES", ""))
if _provider := environment.oidc_provider():
    OIDC_NAME = _provider["name"]
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider]}}
ACCOUNT_ADAPTER = "vcweb.accounts.oidc.Accounts"
ACCOUNT_EMAIL_VERIFICATION = "none"
SOCIALACCOUNT_ADAPTER = "vcweb.accounts.oidc.Identities"
SOCIALACCOUNT_LOGIN_ON_GET = True  # the Content Security Policy lets no form lead elsewhere
SOCIALACCOUNT_ONLY = True
SESSION_COOKIE_AGE = (1 if OIDC_NAME else 14) * 86400  # roles follow the provider at sign-in

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
PLOTLY_SCRIPT = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
WHITENOISE_USE_FINDERS = True  # so that there is no collectstatic step

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "vcweb.api.authentication.BearerToken",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["vcweb.api.parsers.Json", "vcweb.api.parsers.MergePatch"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "vcweb.api.pagination.Pages",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "vcweb.api.errors.respond",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "vcweb",
    "DESCRIPTION": "Queues, pod groups and nodes, with the figures behind each decision.",
    "VERSION": "v1",
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "vcweb.api.schema.complete",
    ],
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {"JobPhase": "vcweb.mirror.models.JOB_PHASES"},
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"lines": {"()": environment.log_formatter()}},
    "filters": {"repeats": {"()": "vcweb.config.logs.DropRepeats"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "lines", "filters": ["repeats"]}
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "vcweb": {"level": "INFO"},
        "django": {"level": "ERROR", "handlers": []},
        "waitress.queue": {"level": "ERROR"},
    },
}
