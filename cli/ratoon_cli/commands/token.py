"""`ratoon token ...`"""

from typing import Annotated, Literal

import typer

from ratoon_cli.terminal import AsJson, ProjectName, note, print_json, print_table

app = typer.Typer(help="Create, list and revoke a project's tokens.", no_args_is_help=True)


@app.command()
def create(
    name: ProjectName,
    role: Annotated[
        Literal["device", "curator", "admin", "enrol"],
        typer.Option(help="`enrol` makes an enrolment key, which apps trade for device tokens."),
    ],
    remark: Annotated[
        str,
        typer.Option(
            "--note",
            help="Who or what holds it. Tokens with one note, and the console account of that name, are one expert.",
        ),
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Create a token. It is shown once, and only its hash is kept."""
    from ratoon import experts, projects, tokens
    from ratoon.errors import checked
    from ratoon.stores import Stores

    new = checked(tokens.NewToken, {"role": role, "note": remark})
    with Stores() as stores, stores.database.write() as session:
        project = projects.find(session, name)
        issued = tokens.issue(session, project, new.role, stores.clock(), new.note)
        expert = experts.people(session, project.id).get(issued.id)
    url = stores.config.public_url and stores.config.url(f"/v1/projects/{name}")
    if as_json:
        print_json(issued.model_dump() | {"url": url})
    else:
        print(issued.token)
        note(f"Token {issued.id} ({role}){f' for {url}' if url else ''}. It will not be shown again.")
        if expert == issued.id:
            note("It counts as a new expert. For someone who reviews already, give their name or note as --note.")
        elif expert:
            note(f"It counts as the same expert as token {expert}, which has the same note.")


@app.command("list")
def list_tokens(name: ProjectName, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    from ratoon import projects, tokens
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        found = tokens.listed(session, projects.find(session, name))
    if as_json:
        print_json([token.model_dump(mode="json") for token in found])
    else:
        rows = [(t.id, t.role, t.created_at.date(), t.revoked_at.date() if t.revoked_at else "", t.note) for t in found]
        print_table(["id", "role", "created", "revoked", "note"], rows)


@app.command()
def revoke(
    name: ProjectName,
    token_id: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1, help="From `token list`.")],
    enrolled: Annotated[bool, typer.Option("--enrolled", help="Also revoke the devices this key enrolled.")] = False,
    as_json: AsJson = False,
) -> None:
    """Revoke a token, and all that were paired from it. They stop working at once."""
    from ratoon import projects, tokens
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        revoked = tokens.revoke(session, projects.find(session, name), token_id, stores.clock(), enrolled=enrolled)
    if as_json:
        print_json([token.model_dump(mode="json") for token in revoked])
    else:
        print("Revoked:", ", ".join(str(token.id) for token in revoked))
