"""Django's backend, with a limit on how long a transaction may stand idle.

Without one, a process that is paused in a transaction would keep its locks from the next leader.
It is set in each transaction, because PgBouncer refuses start-up options, and would pass a
session's setting on to whoever gets that connection next.
"""

from django.db.backends.postgresql import base

IDLE_LIMIT = "idle_in_transaction_session_timeout"


class DatabaseWrapper(base.DatabaseWrapper):
    def set_autocommit(
        self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False
    ) -> None:
        """Django turns it off to begin a transaction."""
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if autocommit or IDLE_LIMIT in self.settings_dict["OPTIONS"].get("options", ""):
            return
        try:
            with self.wrap_database_errors:
                self.connection.execute(f"SET LOCAL {IDLE_LIMIT} = '20s'")
        except BaseException:
            self.close()  # `atomic` has not been entered, so nothing else would end the transaction
            raise
