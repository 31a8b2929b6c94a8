// Reading the quota of control groups, from trees laid out as the kernel's are.
#include "os/cpu_quota.hpp"

#include "support/files.hpp"

namespace ferry::test {
namespace {

unsigned quota_under(const TempDir& root) { return os::cpu_quota(root.path()).value_or(0); }

TEST_CASE("cpu quota: version 2 takes the tightest of a group and its ancestors") {
  const TempDir root;
  CHECK(quota_under(root) == 0);
  root.write("proc/self/cgroup", "0::/pods/one/app\n");
  root.write("proc/self/mountinfo",
             "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
             "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n");
  root.write("sys/fs/cgroup/pods/one/app/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  CHECK(quota_under(root) == 0);
  root.write("sys/fs/cgroup/pods/cpu.max", "400000 100000\n");
  CHECK(quota_under(root) == 4);
  root.write("sys/fs/cgroup/pods/one/app/cpu.max", "600000 100000\n");
  CHECK(quota_under(root) == 4);
  root.write("sys/fs/cgroup/pods/one/cpu.max", "125000 50000\n");
  CHECK(quota_under(root) == 3);
  root.write("sys/fs/cgroup/pods/one/app/cpu.max", "1000 100000\n");
  CHECK(quota_under(root) == 1);
}

TEST_CASE("cpu quota: a container in a namespace of its own has it at the mount point") {
  const TempDir root;
  root.write("proc/self/cgroup", "0::/\n");
  root.write("proc/self/mountinfo", "30 22 0:26 / /control\\040groups ro - cgroup2 cgroup rw\n");
  root.write("control groups/cpu.max", "200000 100000\n");
  CHECK(quota_under(root) == 2);
  // The process was moved out of the namespace's groups, so their quota is not its own.
  root.write("proc/self/cgroup", "0::/../elsewhere\n");
  CHECK(quota_under(root) == 0);
}

TEST_CASE("cpu quota: version 1 is found among other controllers and below a mounted group") {
  const TempDir root;
  root.write("proc/self/cgroup", "5:cpuset:/docker/a:b\n4:cpu,cpuacct:/docker/a:b/job\n0::/docker/a:b\n");
  root.write("proc/self/mountinfo",
             "31 30 0:27 /docker/a:b /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
             "32 30 0:28 /docker/a:b /sys/fs/cgroup/cpu,cpuacct ro master:12 - cgroup cgroup rw,cpu,cpuacct\n"
             "33 30 0:29 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw\n");
  const auto set = [&root](const std::string& group, const char* quota) {
    root.write("sys/fs/cgroup/" + group + "/cpu.cfs_quota_us", quota);
    root.write("sys/fs/cgroup/" + group + "/cpu.cfs_period_us", "100000\n");
  };
  set("cpuset", "100000\n");
  set("cpu,cpuacct", "-1\n");
  set("cpu,cpuacct/job", "-1\n");
  CHECK(quota_under(root) == 0);
  set("cpu,cpuacct", "300000\n");
  CHECK(quota_under(root) == 3);
  set("cpu,cpuacct/job", "150000\n");
  CHECK(quota_under(root) == 2);
}

}  // namespace
}  // namespace ferry::test
