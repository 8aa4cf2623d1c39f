"""What the daemon must know of the LangGraph saver's records, to redact them."""

import threading

import zstandard

PREFIX = b"lg/"
# Rewriting this record tells every saver that what it has cached of the thread is stale.
EPOCH = PREFIX + b"E"

# Records are too small to compress well alone, so they share a dictionary. These bytes are part of
# the stored format: changing them makes existing records unreadable.
_DICTIONARY = zstandard.ZstdCompressionDict(
    b"\xbclangchain_core.messages.tool\xabToolMessage\xactool_call_id\xa8artifact\xc0"
    b"\xa6status\xa7success\xadfinish_reason\xaamodel_name\xaemodel_provider\xacinput_tokens"
    b"\xadoutput_tokens\xactotal_tokens\xb3input_token_details\xa4args\xa9tool_call"
    b"\x93\x00\xa7msgpack\x05\x94\xbdlangchain_core.messages.human\xacHumanMessage\x86\xa7content"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa5human\xa4name\xc0\xa2id\xd9"
    b"\x05\x94\xbalangchain_core.messages.ai\xa9AIMessage\x89\xa7content"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa2ai\xa4name\xc0\xa2id\xd9"
    b"\xaatool_calls\x90\xb2invalid_tool_calls\x90\xaeusage_metadata\xc0\xb3model_validate_json"
    b"\x95\xb9~__pregel_pull, __start__\xd9$\x92\xa7msgpack\xc5\x01\x87\xa1v\x04\xa2ts\xd9 20"
    b"+00:00\xa2id\xd9$\xaechannel_values\x80\xb0channel_versions\x83"
    b"\xa9__start__\xd9 0000000000000000000000000000\xa8messages\xd9 0000000000000000000000000000"
    b"\xadversions_seen\x83\xa9__input__\x80\xa9__start__\x81"
    b"\xa9__start__\xd9 0000000000000000000000000000\xb0updated_channels\x91\xa8messages"
    b"\x93\x00\xa7msgpack\xc4\x1c\x83\xa6source\xa4loop\xa4step\xa6source\xa5input\xa4step"
    b"\xa7parents\x80\x82\xa8messages\xc4\x10\xafbranch:to:agent\x93\x00\xa4null\xc4\x00\xc0"
    b"\xa9__start__\x93\x02\x93\x00\xa7msgpack\xc4\t\xa8messages\x92\x01\xc4\x10",
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)
# The codecs are shared under a lock, because LangGraph saves from new threads in every run.
_lock = threading.Lock()
_compressor = zstandard.ZstdCompressor(dict_data=_DICTIONARY)
_decompressor = zstandard.ZstdDecompressor(dict_data=_DICTIONARY)


def compress(content: bytes) -> bytes:
    with _lock:
        return _compressor.compress(content)


def decompress(packed: bytes) -> bytes:
    with _lock:
        return _decompressor.decompress(packed)


def is_compressed(key: bytes, value: bytes) -> bool:
    return key.startswith(PREFIX) and value.startswith(zstandard.FRAME_HEADER)
