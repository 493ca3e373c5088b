"""The application: tables, the workflow, reports, the page and the commands."""
