"""Media files made for tests."""

import av
import numpy as np


def tone(pitch, seconds, rate=16_000):
    return 0.4 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate).astype(np.float32)


def write_media(path, sound=None, colours=(), rate=16_000, codec=None, **options):
    """`sound` is [samples] or [2, samples]. The picture shows each of `colours` for a second."""
    with av.open(str(path), "w", options=options) as container:
        if colours:
            video = container.add_stream("mpeg4", 5, width=32, height=32, pix_fmt="yuv420p")
        if sound is not None:
            channels = np.atleast_2d(sound).astype(np.float32)
            layout = "mono" if len(channels) == 1 else "stereo"
            audio = container.add_stream(
                codec or ("pcm_s16le" if path.suffix == ".wav" else "aac"), rate, layout=layout
            )
        for second in range(max(len(colours), 0 if sound is None else -(-channels.shape[1] // rate))):
            for _ in range(5 * (second < len(colours))):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), colours[second], np.uint8))))
            if sound is not None and (part := channels[:, second * rate : (second + 1) * rate]).size:
                frame = av.AudioFrame.from_ndarray(part.copy(), "fltp", layout)
                frame.sample_rate, frame.pts = rate, second * rate
                container.mux(audio.encode(frame))
        for stream in container.streams:
            container.mux(stream.encode(None))
    return path
