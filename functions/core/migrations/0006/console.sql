-- For a platform that the gateway tells a connector's URL and secret: the URL that it last took, a digest of the secrets
-- that it took, and why the last try failed. The digest is empty while it has taken none, and NULL if that is not known.
ALTER TABLE connector_states ADD COLUMN registered_url TEXT;
ALTER TABLE connector_states ADD COLUMN registered_digest TEXT;
ALTER TABLE connector_states ADD COLUMN registration_error TEXT;
