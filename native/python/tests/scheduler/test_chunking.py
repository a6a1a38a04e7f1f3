from exo_runner.scheduler.chunking import ChunkSizer


def test_chunks_grow_and_shrink_to_take_the_time_allowed():
    sizer = ChunkSizer()
    for rate, allowed, settled in [
        (200, 1, 200),
        (400, 1, 256),
        (1000, 1, 496),
        (1000, 0.25, 248),
        (3, 1, 8),
        (10**5, 1, 2048),
    ]:
        for _ in range(8):
            tokens = sizer.size(allowed)
            sizer.observe(tokens, tokens / rate, allowed)
        assert abs(sizer.size(allowed) - settled) <= 8


def test_the_short_end_of_a_prompt_changes_nothing():
    sizer = ChunkSizer()
    before = sizer.size(1)
    sizer.observe(1, 0.5, 1)
    assert sizer.size(1) == before


def test_latent_attention_prefills_enough_to_be_worth_expanding_its_context():
    sizer = ChunkSizer(latent=True)
    sizer.observe(64, 30, 1)
    assert [sizer.size(1, context) for context in (0, 4096, 10**6)] == [8, 256, 2048]


def test_chunks_keep_to_llama_cpps_passes_unless_the_device_is_slow():
    def ends(rate, total):
        sizer, found = ChunkSizer(), [0]
        if rate:
            sizer.observe(2 * rate, 2, 1)
        while found[-1] < total:
            found.append(sizer.end_as_llama(1, found[-1], total))
        return found[1:]

    assert ends(50, 1040) == [200, 400, 512, 712, 912, 1024, 1040]
    assert ends(None, 150) == [64, 150]
    assert ends(8, 20) == [8, 16, 20]
