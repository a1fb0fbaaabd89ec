"""Brings in what an operator already has: folders, tables, Darwin Core Archives and checklists."""
