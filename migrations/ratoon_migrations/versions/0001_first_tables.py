"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "projects",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("stored_settings", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("recorded_since", sa.DateTime(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("increments", sa.Integer(), nullable=False),
        sa.Column("increments_since_run", sa.Integer(), nullable=False),
        sa.Column("unsealed", sa.Integer(), nullable=False),
        sa.Column("unsealed_since", sa.DateTime(), nullable=True),
        sa.Column("refusals", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("last_version", sa.Integer(), nullable=False),
        sa.Column("stable_version", sa.Integer(), nullable=False),
        sa.Column("fallback_version", sa.Integer(), nullable=False),
        sa.Column("stored_rollout", sa.JSON(), nullable=True),
        sa.Column("manifest", sa.LargeBinary(), nullable=False),
        sa.Column("signed_manifest", sa.String(), nullable=True),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=True),
        sa.Column("public_key", sa.JSON(), nullable=True),
        sa.Column("rotations", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.create_table(
        "rate_counts",
        sa.Column("minute", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("minute", "key", name="pk_rate_counts"),
    )
    op.create_table(
        "contributors",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=True),
        sa.Column("licence", sa.String(), nullable=True),
        sa.Column("is_backlog", sa.Boolean(), nullable=False),
        sa.Column("right", sa.Integer(), nullable=False),
        sa.Column("wrong", sa.Integer(), nullable=False),
        sa.Column("accepted", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_contributors_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_contributors"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_events_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.create_table(
        "increments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sealed_by", sa.String(), nullable=False),
        sa.Column("sealed_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_increments_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_increments"),
        sa.UniqueConstraint("project_id", "number", name="uq_increments_project_id_number"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("lane", sa.String(), nullable=False),
        sa.Column("trigger", sa.String(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.Column("progress", sa.JSON(), nullable=True),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("draft", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_jobs_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_project_id_kind_id", "jobs", ["project_id", "kind", "id"])
    op.create_index("ix_jobs_state", "jobs", ["state"])
    op.create_table(
        "patches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("from_version", sa.Integer(), nullable=False),
        sa.Column("to_version", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_patches_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_patches"),
        sa.UniqueConstraint(
            "project_id", "to_version", "from_version", name="uq_patches_project_id_to_version_from_version"
        ),
    )
    op.create_table(
        "split_counters",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("groups", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_split_counters_project_id"),
        sa.PrimaryKeyConstraint("project_id", "label", name="pk_split_counters"),
    )
    op.create_table(
        "taxa",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("synonyms", sa.JSON(), nullable=False),
        sa.Column("names", sa.JSON(), nullable=False),
        sa.Column("common_names", sa.JSON(), nullable=False),
        sa.Column("genus", sa.String(), nullable=True),
        sa.Column("family", sa.String(), nullable=True),
        sa.Column("gbif_key", sa.Integer(), nullable=True),
        sa.Column("toxicity", sa.String(), nullable=False),
        sa.Column("sensitive", sa.Boolean(), nullable=False),
        sa.Column("merged_into", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["merged_into"], ["taxa.id"], name="fk_taxa_merged_into"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_taxa_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_taxa"),
    )
    op.create_index("ix_taxa_project_id", "taxa", ["project_id"])
    op.create_table(
        "look_alikes",
        sa.Column("taxon_id", sa.Integer(), nullable=False),
        sa.Column("other_id", sa.Integer(), nullable=False),
        sa.Column("listed", sa.Boolean(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["other_id"], ["taxa.id"], name="fk_look_alikes_other_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_look_alikes_project_id"),
        sa.ForeignKeyConstraint(["taxon_id"], ["taxa.id"], name="fk_look_alikes_taxon_id"),
        sa.PrimaryKeyConstraint("taxon_id", "other_id", "listed", name="pk_look_alikes"),
    )
    op.create_table(
        "observations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("public_id", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("media", sa.JSON(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=True),
        sa.Column("contributor_id", sa.Integer(), nullable=True),
        sa.Column("licence", sa.String(), nullable=True),
        sa.Column("creator", sa.String(), nullable=True),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("url_hash", sa.String(), nullable=True),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("captured_at", sa.String(), nullable=True),
        sa.Column("latitude", sa.Double(), nullable=True),
        sa.Column("longitude", sa.Double(), nullable=True),
        sa.Column("proposed_label", sa.String(), nullable=True),
        sa.Column("proposed_key", sa.String(), nullable=True),
        sa.Column("proposed_count", sa.Integer(), nullable=True),
        sa.Column("label_source", sa.String(), nullable=True),
        sa.Column("domain", sa.String(), nullable=True),
        sa.Column("group_name", sa.String(), nullable=True),
        sa.Column("group_id", sa.String(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("taxon_id", sa.Integer(), nullable=True),
        sa.Column("count", sa.Integer(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=True),
        sa.Column("increment", sa.Integer(), nullable=True),
        sa.Column("doubt", sa.String(), nullable=True),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.Column("verified_by", sa.String(), nullable=True),
        sa.Column("fit_to_train", sa.Boolean(), nullable=False),
        sa.Column("credit", sa.String(), nullable=True),
        sa.Column("erased", sa.Boolean(), nullable=False),
        sa.Column("damaged", sa.Boolean(), nullable=False),
        sa.Column("scorer", sa.String(), nullable=True),
        sa.Column("scored_with", sa.Integer(), nullable=True),
        sa.Column("suggestions", sa.JSON(), nullable=False),
        sa.Column("suggested_id", sa.Integer(), nullable=True),
        sa.Column("confidence", sa.Double(), nullable=True),
        sa.Column("novel", sa.Boolean(), nullable=False),
        sa.Column("drawn", sa.Boolean(), nullable=False),
        sa.Column("upheld", sa.Boolean(), nullable=True),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("rank", sa.Double(), nullable=False),
        sa.Column("claimed_by", sa.Integer(), nullable=True),
        sa.Column("claimed_until", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["contributor_id"], ["contributors.id"], name="fk_observations_contributor_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_observations_project_id"),
        sa.ForeignKeyConstraint(["taxon_id"], ["taxa.id"], name="fk_observations_taxon_id"),
        sa.PrimaryKeyConstraint("id", name="pk_observations"),
        sa.UniqueConstraint("project_id", "sha256", name="uq_observations_project_id_sha256"),
        sa.UniqueConstraint("public_id", name="uq_observations_public_id"),
    )
    op.create_index(
        "ix_damaged",
        "observations",
        ["project_id", "id"],
        sqlite_where=sa.text("damaged = 1"),
        postgresql_where=sa.text("damaged"),
    )
    op.create_index(
        "ix_doubted",
        "observations",
        ["project_id", "state"],
        sqlite_where=sa.text("doubt IS NOT NULL"),
        postgresql_where=sa.text("doubt IS NOT NULL"),
    )
    op.create_index("ix_observations_contributor_id", "observations", ["contributor_id"])
    op.create_index("ix_observations_project_id_drawn_id", "observations", ["project_id", "drawn", "id"])
    op.create_index("ix_observations_project_id_flagged_id", "observations", ["project_id", "flagged", "id"])
    op.create_index("ix_observations_project_id_group_id", "observations", ["project_id", "group_id"])
    op.create_index(
        "ix_observations_project_id_group_name_contributor_id",
        "observations",
        ["project_id", "group_name", "contributor_id"],
    )
    op.create_index(
        "ix_observations_project_id_scored_with_contributor_id",
        "observations",
        ["project_id", "scored_with", "contributor_id"],
    )
    op.create_index(
        "ix_observations_project_id_state_proposed_key_rank_id",
        "observations",
        ["project_id", "state", "proposed_key", "rank", "id"],
    )
    op.create_index("ix_observations_project_id_state_rank_id", "observations", ["project_id", "state", "rank", "id"])
    op.create_index("ix_observations_project_id_url_hash", "observations", ["project_id", "url_hash"])
    op.create_index("ix_observations_project_id_verified_by", "observations", ["project_id", "verified_by"])
    op.create_index("ix_observations_taxon_id_state", "observations", ["taxon_id", "state"])
    op.create_table(
        "releases",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("parent", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("top1", sa.Double(), nullable=True),
        sa.Column("mse", sa.Double(), nullable=True),
        sa.Column("best_version", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("classes", sa.JSON(), nullable=False),
        sa.Column("parts", sa.JSON(), nullable=False),
        sa.Column("provenance", sa.String(), nullable=False),
        sa.Column("card", sa.String(), nullable=False),
        sa.Column("patched", sa.Boolean(), nullable=False),
        sa.Column("reverted", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_releases_job_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_releases_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_releases"),
        sa.UniqueConstraint("job_id", name="uq_releases_job_id"),
        sa.UniqueConstraint("project_id", "version", name="uq_releases_project_id_version"),
    )
    op.create_table(
        "taxon_keys",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("exact", sa.Boolean(), nullable=False),
        sa.Column("key", sa.String().with_variant(sa.String(collation="C"), "postgresql"), nullable=False),
        sa.Column("taxon_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_taxon_keys_project_id"),
        sa.ForeignKeyConstraint(["taxon_id"], ["taxa.id"], name="fk_taxon_keys_taxon_id"),
        sa.PrimaryKeyConstraint("project_id", "exact", "key", "taxon_id", name="pk_taxon_keys"),
    )
    op.create_index("ix_taxon_keys_taxon_id", "taxon_keys", ["taxon_id"])
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("contributor_id", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.Column("enrolled_by", sa.Integer(), nullable=True),
        sa.Column("seen_at", sa.DateTime(), nullable=True),
        sa.Column("running_version", sa.Integer(), nullable=True),
        sa.Column("failed_version", sa.Integer(), nullable=True),
        sa.Column("failure", sa.String(), nullable=True),
        sa.Column("canary", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["contributor_id"], ["contributors.id"], name="fk_tokens_contributor_id"),
        sa.ForeignKeyConstraint(["enrolled_by"], ["tokens.id"], name="fk_tokens_enrolled_by"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_tokens_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("sha256", name="uq_tokens_sha256"),
    )
    op.create_index("ix_tokens_contributor_id", "tokens", ["contributor_id"])
    op.create_index("ix_tokens_project_id_failed_version", "tokens", ["project_id", "failed_version"])
    op.create_index("ix_tokens_project_id_role", "tokens", ["project_id", "role"])
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("login", sa.String(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("password_hash", sa.String(), nullable=True),
        sa.Column("invitation", sa.String(), nullable=True),
        sa.Column("invited_at", sa.DateTime(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("failed_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_accounts_project_id"),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_accounts_token_id"),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("project_id", "login", name="uq_accounts_project_id_login"),
    )
    op.create_table(
        "fingerprint_bands",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("band", sa.Integer(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["observation_id"], ["observations.id"], name="fk_fingerprint_bands_observation_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_fingerprint_bands_project_id"),
        sa.PrimaryKeyConstraint("project_id", "band", "observation_id", name="pk_fingerprint_bands"),
    )
    op.create_table(
        "receipts",
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False),
        sa.Column("public_id", sa.String(), nullable=False),
        sa.Column("claim", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["observation_id"], ["observations.id"], name="fk_receipts_observation_id"),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_receipts_token_id"),
        sa.PrimaryKeyConstraint("token_id", "key", name="pk_receipts"),
    )
    op.create_index("ix_receipts_public_id", "receipts", ["public_id"])
    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False),
        sa.Column("reviewer_id", sa.Integer(), nullable=False),
        sa.Column("decision", sa.String(), nullable=False),
        sa.Column("taxon_id", sa.Integer(), nullable=True),
        sa.Column("count", sa.Integer(), nullable=True),
        sa.Column("fit_to_train", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["observation_id"], ["observations.id"], name="fk_reviews_observation_id"),
        sa.ForeignKeyConstraint(["reviewer_id"], ["tokens.id"], name="fk_reviews_reviewer_id"),
        sa.ForeignKeyConstraint(["taxon_id"], ["taxa.id"], name="fk_reviews_taxon_id"),
        sa.PrimaryKeyConstraint("id", name="pk_reviews"),
    )
    op.create_index("ix_reviews_observation_id", "reviews", ["observation_id"])
    op.create_index("ix_reviews_reviewer_id", "reviews", ["reviewer_id"])
    op.create_table(
        "sign_ins",
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_sign_ins_token_id"),
        sa.PrimaryKeyConstraint("sha256", name="pk_sign_ins"),
    )
    op.create_index("ix_sign_ins_token_id", "sign_ins", ["token_id"])
    op.create_table(
        "standing_reviews",
        sa.Column("review_id", sa.Integer(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["observation_id"], ["observations.id"], name="fk_standing_reviews_observation_id"),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], name="fk_standing_reviews_review_id"),
        sa.PrimaryKeyConstraint("review_id", name="pk_standing_reviews"),
    )
    op.create_index("ix_standing_reviews_observation_id", "standing_reviews", ["observation_id"])
