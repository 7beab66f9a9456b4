\echo Use "ALTER EXTENSION stream_state UPDATE" to load this file. \quit
