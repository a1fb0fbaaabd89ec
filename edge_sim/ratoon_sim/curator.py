"""A simulated curator, who knows each photo's true label and works through the API."""

import httpx


class Curator:
    def __init__(self, project_url: str, token: str) -> None:
        self._http = httpx.Client(base_url=project_url, headers={"Authorization": f"Bearer {token}"}, timeout=60)
        # The true label or count of each photo, by its hash.
        self.labels: dict[str, str | int] = {}
        self.reviewed = 0
        self.relabelled = 0

    def review_next(self, most: int) -> int:
        """Reviews the oldest observations in the queue, and says how many there were."""
        items = self._http.get("review-queue", params={"limit": most}).raise_for_status().json()["items"]
        for item in items:
            label = self.labels.get(item["sha256"])
            decision: dict[str, object] = {"decision": "reject" if label is None else "accept"}
            if label is not None and label != item[field := "label" if isinstance(label, str) else "count"]:
                decision[field] = label
                self.relabelled += 1
            self._http.post(f"observations/{item['id']}/reviews", json=decision).raise_for_status()
        self.reviewed += len(items)
        return len(items)

    def close(self) -> None:
        self._http.close()
