# Pods take turns on a mediated serial port, and none finds what the last left in it. A start is struck at each stage.
use Mojo::Base 'FastIOV::Direct', -signatures;

sub run ($self, @) {
    $self->output_of('modprobe mdev; insmod /usr/lib/fastiov-lab/mtty.ko');
    $self->use_pool("parent = 'mtty'\ntype = 'mtty-1'\ninstances = 1");
    my $exchange = sub ($handler) {
        my $said = $self->start_direct($handler, 'uart $PCIDEVICE_LAB secret')->{line};
        $self->expect_equal("the port under $handler", $said, 'found "", and got "secret"');
        $self->output_of('labtool remove');
    };
    $exchange->($_) for qw(fastiov runc fastiov);
    $self->await_templates;
    my $census = $self->census;
    for my $stage (qw(cni admit vmm boot vf-driver create start)) {
        for my $victim ('caller', 'daemon', $stage =~ /cni|admit/x ? () : qw(qemu shim)) {
            $self->output_of("labtool fault $stage $victim mdev");
            $self->expect_census($census, "after the loss of $victim at $stage");
        }
    }
    $exchange->('runc');
    $self->restore;
    $self->expect_equal('the devices without their pool', $self->output_of('ls /sys/bus/mdev/devices'), q{});
    return;
}

1;
