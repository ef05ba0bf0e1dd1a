from tests.fake_nvml import MIB, Code


def test_jobs_make_a_card_busy_and_bystanders_do_not(make_fake, probe):
    fake = make_fake(8)
    for pid, name in {10: "python", 11: "nvidia-cuda-mps-server", 12: "Xorg"}.items():
        fake.name_process(pid, name)
    fake.update(0, compute_processes={10: 400 * MIB})
    fake.update(1, compute_processes={999: None})
    fake.update(2, compute_processes={11: 30 * MIB}, mps_processes={10: 400 * MIB})
    fake.update(3, compute_processes=None, memory_used_bytes=32768 * MIB)
    fake.update(4, memory_used_bytes=2048 * MIB)
    fake.update(5, compute_processes={11: 30 * MIB}, memory_used_bytes=34 * MIB)
    fake.update(6, graphics_processes={12: 1500 * MIB}, memory_used_bytes=1600 * MIB)
    fake.update(7, numa_node=1, memory_used_bytes=20480 * MIB)  # the kernel's page cache
    assert probe(fake).busy_devices() == {
        fake.gpus[0].uuid: "in use by process 10 (python)",
        fake.gpus[1].uuid: "in use by process 999 (not visible here)",
        fake.gpus[2].uuid: "in use by process 10 (python)",
        fake.gpus[3].uuid: "in use by a process that is not visible here (32.0 GiB of memory taken)",
        fake.gpus[4].uuid: "in use by a process that is not visible here (2.0 GiB of memory taken)",
    }


def test_a_long_list_of_jobs_is_cut(fake, probe):
    fake.update(0, compute_processes=dict.fromkeys(range(900, 910), MIB))
    assert probe(fake).busy_devices()[fake.gpus[0].uuid].endswith("902 (not visible here) and 7 more")


def test_the_reserve_that_an_old_driver_counts_as_used_is_no_job(make_fake, probe):
    fake = make_fake(1, old_driver=True)
    fake.update(0, memory_reserved_bytes=1200 * MIB)
    assert probe(fake).busy_devices() == {}


def test_a_broken_card_or_driver_is_not_busy(fake, probe):
    machine = probe(fake)
    fake.update(1, compute_processes={999: MIB})
    machine.inventory()
    fake.fail(Code.GPU_IS_LOST, gpu=0)
    assert list(machine.busy_devices()) == [fake.gpus[1].uuid]
    fake.fail(Code.DRIVER_NOT_LOADED)
    assert machine.busy_devices() == {}
