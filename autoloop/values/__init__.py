"""Traced scalars, arrays, views and windows."""
