from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialApp, SocialToken
from django.contrib import admin
from django.http import HttpRequest

from vcweb.accounts.models import ApiToken, Role

# The provider comes from the settings, and neither its tokens nor addresses are kept.
admin.site.unregister([EmailAddress, SocialApp, SocialToken])


@admin.register(ApiToken)
class ApiTokenAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """For revoking other people's tokens."""

    list_display = ["user", "name", "created"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ApiToken | None = None) -> bool:
        return False


@admin.register(Role)
class RoleAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["user", "kind", "queue", "from_provider"]
    list_filter = ["kind"]
    search_fields = ["user__username", "queue"]
