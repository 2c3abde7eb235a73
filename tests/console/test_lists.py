def test_models_are_found_by_part_of_their_id_and_by_what_waits(server):
    api = server.api
    for m in ("Ab_c", "abxc", "z"):
        api.fit(model_id=m)
    api.put("/models/z/policy", json={"four_eyes": True}).raise_for_status()
    api.do("/offset", model_id="z", delta=0.1, reason="x")
    api.put("/models/abxc/policy", json={"four_eyes": True}).raise_for_status()
    api.put("/models/abxc/policy", json={"four_eyes": False, "reason": "x"}).raise_for_status()
    ids = lambda **q: [m["model_id"] for m in api.read("/models", **q)["models"]]
    assert ids(search="aB_") == ["Ab_c"]
    assert ids(waiting=True) == ["abxc", "z"]
