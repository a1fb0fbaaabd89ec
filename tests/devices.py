"""Devices as the HTTP API sees them: enrolled, paired and revoked."""

from tests.harness import Plants


class Phone:
    def __init__(self, project: Plants, issued):
        self.project, self.id, self.token = project, issued["id"], issued["token"]
        self.http = project.client(self.token)

    def send(self, photo, **fields):
        return self.http.post("observations", files={"image": ("photo.jpg", photo)}, data=fields)

    def pair(self):
        return Phone(self.project, self.http.post("contributors/me/devices").raise_for_status().json())

    def revoke(self, **options):
        return self.project.as_("admin").delete(f"tokens/{self.id}", params=options).raise_for_status().json()

    def works(self):
        return self.http.get("key").status_code == 200

    def enrol(self, *earlier):
        """For an enrolment key. `earlier` are the tokens that the device held before."""
        body = {"earlier_tokens": earlier} if earlier else None
        return Phone(self.project, self.http.post("devices", json=body).raise_for_status().json())


def issued(project, role):
    return Phone(project, project.as_("admin").post("tokens", json={"role": role}).raise_for_status().json())
