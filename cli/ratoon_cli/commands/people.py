"""`ratoon curator ...` and `ratoon contributor ...`"""

from dataclasses import asdict
from typing import Annotated

import typer

from ratoon_cli.terminal import AsJson, ProjectName, note, print_json, print_table, report

curators = typer.Typer(help="Invite, reset and remove the people who sign in to the console.", no_args_is_help=True)
contributors = typer.Typer(help="List contributors, and withdraw or recheck their photos.", no_args_is_help=True)

Person = Annotated[str, typer.Argument(metavar="PERSON", help="The name that they sign in with.")]
ContributorId = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1, help="From `contributor list`.")]


@curators.command()
def invite(
    name: ProjectName,
    person: Person,
    admin: Annotated[bool, typer.Option("--admin", help="They may also steer rollouts and change settings.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a link at which they choose a password."""
    from ratoon import accounts, projects
    from ratoon.stores import Stores
    from ratoon.tables import Role

    with Stores() as stores, stores.database.write() as session:
        project, role = projects.find(session, name, lock=True), Role.ADMIN if admin else Role.CURATOR
        path = accounts.invite(session, project, person, role, stores.clock())
    _print_link(stores.config.url(path), as_json)


@curators.command()
def reset(name: ProjectName, person: Person, as_json: AsJson = False) -> None:
    """End their password and their sign-ins, and print a new link."""
    from ratoon import accounts, projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        path = accounts.reset(session, projects.find(session, name), person, stores.clock())
    _print_link(stores.config.url(path), as_json)


@curators.command()
def remove(name: ProjectName, person: Person, as_json: AsJson = False) -> None:
    """End their access. Their reviews stay."""
    from ratoon import accounts, projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        accounts.remove(session, projects.find(session, name), person, stores.clock())
    report({"removed": person}, f"Removed {person}.", as_json)


@curators.command("list")
def list_curators(name: ProjectName, as_json: AsJson = False) -> None:
    """List the curators."""
    from ratoon import accounts, projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        found = accounts.listed(session, projects.find(session, name))
    if as_json:
        print_json([asdict(one) for one in found])
    else:
        print_table(
            ["name", "role", ""], [(one.name, one.role, "" if one.has_password else "invited") for one in found]
        )


@contributors.command("list")
def list_contributors(name: ProjectName, as_json: AsJson = False) -> None:
    """List the contributors, with their record."""
    from ratoon import contributors, projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        found = contributors.listed(session, projects.find(session, name))
    if as_json:
        print_json([one.model_dump() for one in found])
    else:
        rows = [(c.id, c.name or "", c.right, c.wrong, c.accepted, f"{c.trust:.2f}", c.licence or "") for c in found]
        print_table(["id", "name", "right", "wrong", "accepted", "trust", "licence"], rows)


@contributors.command()
def withdraw(
    name: ProjectName,
    contributor: ContributorId,
    erase: Annotated[bool, typer.Option("--erase", help="Also remove the photos and embeddings, for good.")] = False,
    as_json: AsJson = False,
) -> None:
    """Withdraw everything from one contributor."""
    from ratoon import contributors, jobs, projects
    from ratoon.stores import Stores
    from ratoon_trainer.execution import execute

    with Stores() as stores:
        with stores.database.write() as session:
            project = projects.find(session, name, lock=True)
            count, job = contributors.withdraw_all(session, project, contributor, erase, stores.clock())
        erased = execute(stores, claim)["erased"] if job and (claim := jobs.claim(stores, job)) else 0
    later = " The worker will erase them once its present run has ended." * (bool(job) and not erased)
    report({"withdrawn": count, "erased": erased}, f"Withdrew {count}, and erased {erased}.{later}", as_json)


@contributors.command()
def recheck(name: ProjectName, contributor: ContributorId, as_json: AsJson = False) -> None:
    """Send all their verified photos back to review."""
    from ratoon import contributors, projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        sent = contributors.recheck(session, projects.find(session, name, lock=True), contributor, stores.clock())
    report({"sent_back": sent}, f"Sent {sent} back to review.", as_json)


def _print_link(link: str, as_json: bool) -> None:
    report({"link": link}, link, as_json)
    note("It works once, for seven days. RATOON_PUBLIC_URL sets the address in it.")
