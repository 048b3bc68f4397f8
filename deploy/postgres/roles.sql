-- Run once by the superuser, with psql. Workers own the database; Grafana can only read it.
\set worker_password `cat "$SECRETS/worker/database"`
\set reader_password `cat "$SECRETS/grafana/database"`

CREATE ROLE driftwire LOGIN PASSWORD :'worker_password';
CREATE DATABASE driftwire OWNER driftwire;
REVOKE ALL ON DATABASE driftwire FROM PUBLIC;

CREATE ROLE reader LOGIN PASSWORD :'reader_password';
GRANT CONNECT ON DATABASE driftwire TO reader;
ALTER ROLE reader SET statement_timeout = '30s';
ALTER ROLE reader SET jit = off; -- compiling a panel's query takes longer than running it

-- The tables do not exist until a worker starts.
\connect driftwire
ALTER DEFAULT PRIVILEGES FOR ROLE driftwire GRANT SELECT ON TABLES TO reader;

-- Except `facts`, which holds the key that encrypts texts in Kafka.
CREATE FUNCTION revoke_facts_access() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF 'public.facts' IN (SELECT object_identity FROM pg_event_trigger_ddl_commands()) THEN
        REVOKE ALL ON public.facts FROM reader;
    END IF;
END $$;
CREATE EVENT TRIGGER revoke_facts_access ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
    EXECUTE FUNCTION revoke_facts_access();

-- From now on the superuser can log in only from inside the container.
ALTER ROLE CURRENT_USER PASSWORD NULL;
